// A photo with its objects outlined. Click a thing, drag a new box, or drag a corner of the chosen one.

function start(root, link) {
  let data, drag;
  const photo = el("img", { draggable: false }), outlines = el("div");
  const corners = [[0, 1], [2, 1], [0, 3], [2, 3]].map(([x, y]) =>
    Object.assign(el("i", { style: `left: ${50 * x}%; top: ${50 * (y - 1)}%` }), { opposite: [2 - x, 4 - y] }));
  const chosen = el("div", { className: "box chosen" }, ...corners), frame = el("div", { className: "frame" }, photo, outlines, chosen);
  root.append(frame);

  const place = (node, [x0, y0, x1, y1]) => {
    Object.assign(node.style, { left: `${100 * x0}%`, top: `${100 * y0}%`, width: `${100 * (x1 - x0)}%`, height: `${100 * (y1 - y0)}%` });
    return node;
  };
  const show = (box) => (chosen.hidden = !box) || place(chosen, box);
  const at = (event) => {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((one) => Math.min(Math.max(one, 0), 1));
  };
  const spanned = ([x, y]) => [Math.min(x, drag[0]), Math.min(y, drag[1]), Math.max(x, drag[0]), Math.max(y, drag[1])];
  frame.onpointerdown = (event) => {
    drag = event.target.opposite?.map((side) => data.chosen[side]) ?? at(event);
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => drag && show(spanned(at(event)));
  frame.onpointercancel = () => { drag = null; show(data.chosen); };
  frame.onpointerup = (event) => {
    if (!drag) return;
    const point = at(event), box = spanned(point), isBox = Math.min(box[2] - box[0], box[3] - box[1]) > 0.03;
    drag = null;
    show(isBox ? box : data.chosen);
    link.send({ id: data.id, ...(isBox ? { box } : { point }) });
  };
  return {
    draw(fresh) {
      data = fresh;
      Object.assign(photo, { src: data.src, alt: data.name });
      frame.style.maxWidth = `${28 * data.aspect}rem`;
      outlines.replaceChildren(...data.objects.map(({ box, colour }, index) =>
        place(el("div", { className: "box", style: `--colour: ${colour}` }, el("b", {}, `${index + 1}`)), box)));
      if (!drag && !link.outbox.length) show(data.chosen);
    },
  };
}
