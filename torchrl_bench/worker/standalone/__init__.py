"""Files that are run or copied alone. They import nothing of the tool."""
