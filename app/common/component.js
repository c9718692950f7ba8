// What our components share. Each defines `start(root, link)`, which returns `{draw(data), stop()}`.

/** An element with properties and children. Text is only ever set as text. */
function el(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** The class that was typed, in the task's own spelling if it has it. */
function typedClass(text, classes) {
  const typed = text.trim(), known = classes.find((one) => one === typed) ?? classes.find((one) => one.toLowerCase() === typed.toLowerCase());
  return { label: known ?? typed, isNew: known === undefined };
}

const mounted = new WeakMap();

export default function ({ parentElement, data, setStateValue }) {
  if (!mounted.has(parentElement)) {
    const link = { sender: Math.random().toString(36).slice(2), sent: 0, outbox: [] };
    link.send = (action) => {
      link.outbox.push({ ...action, sender: link.sender, number: ++link.sent });
      link.post("outbox", [...link.outbox]);
    };
    mounted.set(parentElement, { link, view: start(parentElement.appendChild(el("div", { className: "root" })), link) });
  }
  const { link, view } = mounted.get(parentElement);
  link.post = setStateValue;
  link.outbox = link.outbox.filter((action) => action.number > (data.done[link.sender] ?? 0));
  view.draw(data);
  return () => view.stop?.();
}
