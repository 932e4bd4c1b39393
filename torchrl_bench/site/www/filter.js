// The name filter of every page. Each item has a `name`, and its descriptions and classes in `about`.

function matching(items, typed = "") {
  // A word that is in no name is sought in the descriptions and the classes.
  const matches = (word) => {
    const named = ({name}) => name.toLowerCase().includes(word);
    return items.some(named) ? named : ({name, about}) => `${about} ${/growth/.test(name) ? "leak" : ""}`.toLowerCase().includes(word);
  };
  // A pasted name has commas of its own. Elsewhere they separate alternatives.
  const choices = (typed.includes("(") ? [typed] : typed.split(","))
    .map((part) => part.toLowerCase().split(/[\s,]+/).filter(Boolean).map(matches)).filter((all) => all.length);
  return items.filter((item) => !choices.length || choices.some((all) => all.every((test) => test(item))));
}
