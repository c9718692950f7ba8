// One large photo and its likeliest classes. The box keeps the focus: while it is empty, keys answer.

function start(root, link) {
  let data;
  const send = (action) => {
    if (link.outbox.length) return;  // the photo on show has had its answer
    link.send({ ...action, id: data.id });
    box.value = "";
    typing.close();
    root.classList.add("busy");
  };
  const answer = (label) => send({ do: "answer", label, isNew: false });
  const photo = el("img", { className: "photo" }), caption = el("div", { className: "cut faint" });
  const choices = el("div", { className: "choices" });
  const typing = classBox(() => data.classes, (choice) => send({ do: "answer", ...choice }), "Class"), box = typing.input;
  const keyed = (key, text, onclick) => el("button", { onclick }, el("kbd", {}, key), ` ${text}`);
  const none = keyed("0", NONE_OF_THESE, () => answer(null)), skip = keyed("→", "Skip", () => send({ do: "skip" }));
  const back = keyed("←", "Back", () => send({ do: "back" }));
  const hint = el("div", { className: "faint" }, "Press a number, or type a class and Enter. For a name that starts with a digit, type a space first.");
  const side = el("div", { className: "side" }, el("h4", {}, "What is this?"), choices, typing.element, el("div", { className: "row" }, none, skip, back), hint);
  root.append(el("div", { className: "view" }, photo, caption), side);

  root.onclick = (event) => event.target !== box && matchMedia("(hover: hover)").matches && box.focus({ preventScroll: true });
  box.onkeydown = (event) => {
    if (event.isComposing || box.value) return;
    const target = { 0: none, ArrowRight: skip, ArrowLeft: back }[event.key] ?? choices.children[event.key - 1];
    if (target) event.preventDefault(), event.repeat || target.click();
  };

  return {
    draw(next) {
      const isNew = next.id !== data?.id;
      data = next;
      root.classList.toggle("busy", link.outbox.length > 0);
      Object.assign(photo, { src: data.src, alt: data.name });
      caption.textContent = data.caption;
      box.placeholder = data.choices.length ? "Another class, or a new one…" : "Type its class, then Enter";
      choices.replaceChildren(...data.choices.map((choice, at) => el(
        "button", { onclick: (event) => event.detail < 2 && answer(choice.label) },
        el("kbd", {}, String(at + 1)), el("strong", { className: "cut" }, choice.label), ...choice.pictures.map((src) => el("img", { src, alt: "" })),
      )));
      [skip.hidden, back.disabled] = [!data.canSkip, !data.canGoBack];
      if (isNew && matchMedia("(hover: hover)").matches) box.focus({ preventScroll: true });
    },
  };
}
