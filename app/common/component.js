// What our components share. Each defines `start(root, link)`, which returns `{draw(data), stop()}`.

/** An element with properties and children. Text is only ever set as text. */
function el(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

const NONE_OF_THESE = "None of these";
const MOST_SUGGESTIONS = 8;

/**
 * What typed text may mean, as `options` of {text, label, isNew}, and which of them Enter takes.
 * That is none, -1, where it could as well be a new class as the start of an old one: "apple" beside "apple juice".
 */
function readClass(text, classes) {
  const typed = text.trim().replace(/\s+/g, " ").normalize(), small = typed.toLowerCase();
  const known = classes.map((label) => ({ text: label, label, isNew: false }));
  if (!typed || small.startsWith("none")) known.push({ text: NONE_OF_THESE, label: null, isNew: false });
  const same = known.find((one) => one.text === typed) ?? known.find((one) => one.text.toLowerCase() === small);
  const longer = known.filter((one) => one !== same && one.text.toLowerCase().includes(small));
  const begun = longer.filter((one) => one.text.toLowerCase().startsWith(small));
  const others = longer.filter((one) => !begun.includes(one));
  if (!typed) return { options: known, active: -1 };
  if (same) return { options: [same, ...begun, ...others].slice(0, MOST_SUGGESTIONS), active: 0 };
  const fresh = { text: `New class “${typed}”`, label: typed, isNew: true };
  const isCutWord = begun.length === 1 && /^\p{Ll}/u.test(begun[0].text.slice(typed.length));
  const options = [...begun.slice(0, MOST_SUGGESTIONS - 1), fresh, ...others].slice(0, MOST_SUGGESTIONS);
  return { options, active: !begun.length || isCutWord ? 0 : -1 };
}

/** A box that suggests `classes()` as one types, and calls `choose({label, isNew})`. A label of null is none of them. */
function classBox(classes, choose, placeholder = "") {
  const input = el("input", { placeholder, ariaLabel: placeholder, maxLength: 255, autocomplete: "off", spellcheck: false });
  const list = el("div", { className: "suggestions", role: "listbox", popover: "manual" });
  let options = [], active = -1;

  function take({ label, isNew }) {
    input.value = "";
    close();
    choose({ label, isNew });
  }
  function close() {
    [options, active] = [[], -1];
    list.togglePopover(false);
  }
  function open() {
    ({ options, active } = readClass(input.value, classes()));
    show();
  }
  function show() {
    list.replaceChildren(...options.map((option, at) => el(
      "div", { className: "cut", role: "option", ariaSelected: String(at === active), onclick: () => take(option) }, option.text,
    )));
    list.togglePopover(true);
    const { left, top, bottom, width } = input.getBoundingClientRect(), fitsBelow = bottom + list.offsetHeight < innerHeight;
    Object.assign(list.style, { left: `${left}px`, top: `${fitsBelow ? bottom : top - list.offsetHeight}px`, minWidth: `${width}px` });
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }
  function move(by) {
    if (!options.length) open();
    active = (Math.max(active, by > 0 ? -1 : 0) + by + options.length) % options.length;
    show();
  }

  input.oninput = () => (input.value.trim() ? open() : close());
  input.onclick = open;
  input.onblur = close;
  list.onmousedown = (event) => event.preventDefault();  // so that the box keeps the focus until the click
  input.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.isComposing) return;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") event.preventDefault(), move(event.key === "ArrowDown" ? 1 : -1);
    if (event.key === "Escape") close();
    if (event.key !== "Enter" || (active < 0 && !input.value.trim())) return;
    if (!options.length) open();
    active < 0 ? move(1) : take(options[active]);
  });
  return { element: el("span", { className: "class-box" }, input, list), input, close };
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
