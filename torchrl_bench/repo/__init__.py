"""Where commits come from: the release history, or a repository of the user."""
