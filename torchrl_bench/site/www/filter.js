// The name filter of every page. Each item has a `name`, its descriptions in `about` and its classes in `uses`.

function matching(items, typed = "") {
  const matches = (word) => {
    const stem = word.replace(/(?<=[a-z]{3})s$/, "");
    // In prose it must start a word, or "ppo" would find "support".
    const inProse = new RegExp(`\\b${stem.replace(/\W/g, "\\$&")}`, "i");
    // Cases of one benchmark share their prose. If the word is a parameter of some, it means those.
    const benchmarkOf = ({name}) => name.split("(")[0];
    const named = new Set(items.filter(({name}) => name.toLowerCase().includes(stem)).map(benchmarkOf));
    return (item) => `${item.name} ${item.uses} ${/growth/.test(item.name) ? "leak" : ""}`.toLowerCase().includes(stem) ||
      !named.has(benchmarkOf(item)) && inProse.test(item.about);
  };
  // A pasted name has commas of its own, and means that case. Elsewhere they separate alternatives.
  const pasted = items.filter(({name}) => name === typed.trim());
  if (pasted.length) return pasted;
  const choices = (typed.includes("(") ? [typed] : typed.split(","))
    .map((part) => part.toLowerCase().split(/[\s,]+/).filter(Boolean).map(matches)).filter((all) => all.length);
  return items.filter((item) => !choices.length || choices.some((all) => all.every((test) => test(item))));
}
