// A photo with its things boxed. What has been sent but not yet stored is drawn as if it were.

const NAMED_UP_TO = 8;  // things in a photo: more names would hide it
const DRAG_FROM = 4;  // pixels
const FILLING = 0.8, EDGE = 0.04;  // as shares of the photo
const ZOOMS = [1, 2, 4];
const TALLEST = 30;  // rem

const same = (one, other) => !!one && !!other && one.every((edge, side) => Math.abs(edge - other[side]) < 1e-4);
const area = ([x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);
const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;
/** A box that fills the photo is taken by its edge, so that things inside it can be marked. */
const takesClick = (box, point) =>
  holds(box, point) && (area(box) < FILLING || box.some((edge, side) => Math.abs(edge - point[side % 2]) < EDGE));
const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);
const rounded = (box) => box.map((edge) => Math.round(edge * 1e4) / 1e4);
const spanned = ([x, y], [u, v]) => [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];

function start(root, link) {
  let data, label, selected, drag, zoom = 1, doneAt = 0;
  const photo = el("img", { draggable: false }), boxes = el("div"), frame = el("div", { className: "frame", tabIndex: -1 }, photo, boxes);
  const view = el("div", { className: "window" }, frame), chips = el("div", { className: "row chips" });
  const button = (text, title, act, className = "") =>
    el("button", { title, className, onclick: (event) => { if (event.detail) takeKeys(); if (event.detail < 2) act(); } }, text);
  const buttons = {
    done: button("Done", "Every thing in this photo has its box (Enter)", finish, "primary"),
    remove: button("Delete", "This box is none of these (Delete or 0)", () => rename(null)),
    why: button("Why?", "Explain this box on the Saliency page", () => send({ do: "why", box: selected })),
    smaller: button("Smaller", "A part of what you clicked ([)", () => resize(-1)),
    larger: button("Larger", "The whole of what you clicked, or its group (])", () => resize(1)),
    zoom: button("Zoom", "For small things", () => { zoom = ZOOMS[(ZOOMS.indexOf(zoom) + 1) % ZOOMS.length]; paint(); }, "push"),
    clear: button("Start over", "Take back your boxes in this photo", () => send({ do: "clear" }), "quiet"),
  };
  const takeKeys = () => frame.focus({ preventScroll: true });  // or Enter would press the last button again
  const hint = el("p", { className: "faint hint" });
  root.append(chips, view, el("div", { className: "row" }, ...Object.values(buttons)), hint);

  const unsent = () => link.outbox.filter((action) => action.id === data.id);
  const colour = (name) => data.classes.find((one) => one.label === name)?.colour ?? "grey";

  function things() {
    let all = data.things;
    for (const action of unsent().filter((one) => one.do === "box" && one.box)) {
      all = all.filter((one) => !same(one.box, action.old) && !same(one.box, action.box));
      if (action.label !== null) all = [...all, { box: action.box, label: action.label, score: null }];
    }
    return all;
  }
  const thingWith = (box) => things().find((one) => same(one.box, box));

  function send(action) {
    link.send({ id: data.id, ...action });
    paint();
  }
  function finish() {
    if (buttons.done.disabled || performance.now() - doneAt < 700) return;  // a doubled press would accept the next photo unseen
    doneAt = performance.now();
    const accepted = things().filter((one) => one.score !== null).map((one) => [one.label, one.box]);
    send({ do: "done", accepted, count: things().length, classes: data.classes.map((one) => one.label) });
  }
  function rename(name) {
    const thing = thingWith(selected);
    selected = null;
    thing ? send({ do: "box", box: thing.box, label: name }) : paint();
  }
  function choose(name) {
    label = name;
    rename(name);
  }
  /** The thing that the last click made, and the next box for that click in this direction. */
  function nextSize(by) {
    const sizes = data.sizes.toSorted((one, other) => area(one) - area(other));
    const at = sizes.findLastIndex((box) => thingWith(box)?.score === null);
    return at >= 0 && sizes[at + by] ? { thing: thingWith(sizes[at]), box: sizes[at + by] } : null;
  }
  function resize(by) {
    const next = nextSize(by);
    if (next) send({ do: "box", box: next.box, old: next.thing.box, label: next.thing.label });
  }

  function pointOf(event) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return [clamp((event.clientX - left) / width), clamp((event.clientY - top) / height)];
  }
  /** The part that is read for a click: one of a few, so that the next click is likely to find it read. */
  function viewAround(point) {
    const [x, y] = point.map((at) => clamp(Math.round(at * 2 * zoom - 1) / (2 * zoom), 0, 1 - 1 / zoom));
    return [x, y, x + 1 / zoom, y + 1 / zoom];
  }
  function dragged(point) {
    if (!drag.isMove) return spanned(drag.anchor, point);
    const [dx, dy] = [0, 1].map((axis) => clamp(point[axis] - drag.from[axis], -drag.thing.box[axis], 1 - drag.thing.box[axis + 2]));
    return drag.thing.box.map((edge, side) => edge + (side % 2 ? dy : dx));
  }
  frame.onpointerdown = (event) => {
    if (event.button || !label) return;
    const from = pointOf(event), corner = event.target.opposite, isMove = !corner && !!selected && takesClick(selected, from);
    const thing = corner || isMove ? thingWith(selected) : null;
    drag = { from, thing, isMove, anchor: corner?.map((side) => selected[side]) ?? from, pixel: [event.clientX, event.clientY] };
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => {
    if (!drag || (!drag.box && Math.hypot(event.clientX - drag.pixel[0], event.clientY - drag.pixel[1]) < DRAG_FROM)) return;
    drag.box = rounded(dragged(pointOf(event)));
    paint();
  };
  frame.onpointercancel = () => { drag = null; paint(); };
  frame.onpointerup = (event) => {
    if (!drag) return;
    const { box, thing, from } = drag;
    drag = null;
    if (box && box[0] < box[2] && box[1] < box[3]) {
      selected = thing && box;
      return send({ do: "box", box, old: thing?.box, label: thing?.label ?? label });
    }
    const hit = things().filter((one) => takesClick(one.box, from)).sort((one, other) => area(one.box) - area(other.box))[0];
    const isRepeat = unsent().some((one) => same(one.point, from));
    selected = event.shiftKey ? null : hit?.box;
    box || selected || isRepeat ? paint() : send({ do: "box", point: from, view: viewAround(from), label });
  };

  function onKey(event) {
    const target = event.composedPath()[0], isTyping = target.closest?.("input, textarea, select, [contenteditable], [role=dialog]");
    if (!root.isConnected || isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const numbered = /^[1-9]$/.test(event.key) && data.classes[event.key - 1];
    if (numbered) choose(numbered.label);
    else if (["0", "Delete", "Backspace"].includes(event.key)) rename(null);
    else if (event.key === "[" || event.key === "]") resize(event.key === "[" ? -1 : 1);
    else if (event.key === "Escape") selected = null, paint();
    else if (event.key === "Enter" && !target.closest?.("button, a")) finish();
  }
  frame.addEventListener("pointerdown", takeKeys);

  function drawn({ box: [x0, y0, x1, y1], label: name, score }, isSelected) {
    const corners = [[0, 1], [2, 1], [0, 3], [2, 3]].map(([x, y]) =>
      Object.assign(el("i", { style: `left: ${50 * x}%; top: ${50 * (y - 1)}%` }), { opposite: [2 - x, 4 - y] }));
    const style = `--colour: ${colour(name)}; left: ${100 * x0}%; top: ${100 * y0}%; width: ${100 * (x1 - x0)}%; height: ${100 * (y1 - y0)}%`;
    const caption = el("b", {}, score === null ? name : `${name} ${Math.min(Math.round(100 * score), 99)}%`);
    const className = `box ${score === null ? "" : "guess"} ${isSelected ? "selected" : ""}`;
    return el("div", { className, style }, caption, ...(isSelected ? corners : []));
  }
  function paintChips(all) {
    if (chips.shown !== JSON.stringify(data.classes)) {  // a button that is replaced under the pointer loses its click
      chips.shown = JSON.stringify(data.classes);
      chips.replaceChildren(...data.classes.map((one, index) => el(
        "button", { className: "chip", style: `--colour: ${one.colour}`, onclick: (event) => { takeKeys(); choose(one.label); } },
        index < 9 && el("kbd", {}, `${index + 1}`), el("span", { className: "cut" }, one.label), el("span", { className: "faint" }),
      )));
    }
    data.classes.forEach((one, index) => {
      chips.children[index].ariaPressed = String(one.label === label);
      chips.children[index].lastChild.textContent = all.filter((thing) => thing.label === one.label).length;
    });
  }
  function advice(clicks) {
    if (!label) return "Type above what to find.";
    if (clicks.length) return "Outlining… The first click in a photo takes a few seconds.";
    if (selected) return "Drag the box or a corner, press a number for another class, or delete it.";
    if (zoom > 1) return "Scroll to see the rest of the photo.";
    if (data.isDone) return "This photo is done, and teaches. You can still change its boxes.";
    const adding = "Click a thing or drag a box around it; Shift-click inside another box.";
    return `${data.isWaiting ? "Still looking in this photo. " : ""}${adding} Dashed boxes are the model's. When all are right, press Done.`;
  }
  function paint() {
    const all = things(), clicks = unsent().filter((one) => one.point);
    if (!thingWith(selected)) selected = null;
    const moving = drag?.box ? [drawn({ box: drag.box, label: drag.thing?.label ?? label, score: null }, true)] : [];
    const still = all.filter((one) => !(drag?.box && same(one.box, drag.thing?.box))).map((one) => drawn(one, same(one.box, selected)));
    const dots = clicks.map(({ point: [x, y], label: name }) =>
      el("div", { className: "dot", style: `--colour: ${colour(name)}; left: ${100 * x}%; top: ${100 * y}%` }));
    boxes.replaceChildren(...still, ...moving, ...dots);
    boxes.className = all.length > NAMED_UP_TO ? "crowded" : "";
    Object.assign(view.style, { maxWidth: `${TALLEST * data.aspect}rem`, aspectRatio: data.aspect, overflow: zoom > 1 ? "auto" : "hidden" });
    Object.assign(frame.style, { width: `${100 * zoom}%`, aspectRatio: data.aspect });
    paintChips(all);
    const isUnread = data.isWaiting && !all.length;  // it would be taken for a photo of nothing
    const isFinishing = unsent().some((one) => one.do === "done");
    Object.assign(buttons.done, { disabled: !label || data.isDone || isFinishing || isUnread, textContent: data.isDone ? "✓ Done" : "Done" });
    buttons.remove.disabled = !selected;
    Object.assign(buttons.why, { disabled: !selected, hidden: !data.canExplain });
    for (const [one, by] of [[buttons.smaller, -1], [buttons.larger, 1]]) Object.assign(one, { disabled: !nextSize(by), hidden: data.sizes.length < 2 });
    buttons.zoom.textContent = zoom > 1 ? `Zoom ${zoom}×` : "Zoom";
    buttons.clear.hidden = !data.isTouched;
    hint.textContent = advice(clicks);
  }

  return {
    draw(fresh) {
      if (fresh.id !== data?.id) [selected, drag, zoom, doneAt] = [null, null, 1, data ? performance.now() : 0];
      data = fresh;
      if (!data.classes.some((one) => one.label === label)) label = data.classes[0]?.label;
      if (photo.getAttribute("src") !== data.src) Object.assign(photo, { src: data.src, alt: data.name });
      document.addEventListener("keydown", onKey);
      paint();
    },
    stop: () => document.removeEventListener("keydown", onKey),
  };
}
