// Small photos with their boxes and counts. A click opens one.

function start(root, link) {
  const tiles = root.appendChild(el("div", { className: "tiles" }));
  const box = ({ box: [x0, y0, x1, y1], colour }) =>
    el("i", { style: `--colour: ${colour}; left: ${100 * x0}%; top: ${100 * y0}%; width: ${100 * (x1 - x0)}%; height: ${100 * (y1 - y0)}%` });

  function filled(tile, one) {
    const picture = tile.querySelector("img") ?? el("img", { src: one.src, alt: "" });
    Object.assign(tile, { className: `tile ${one.isWaiting ? "waiting" : ""}`, title: one.name, ariaPressed: String(one.isOpen) });
    Object.assign(tile.dataset, { id: one.id, name: one.name, counts: one.counts });
    tile.replaceChildren(
      el("span", { className: "picture" }, picture, ...one.boxes.map(box), one.isDone && el("span", { className: "mark" }, "✓")),
      el("span", { className: "cut faint" }, one.shortName),
      el("span", { className: "counts" }, one.counts),
    );
    return tile;
  }
  // A tile is kept while its photo is on show, so that a click isn't lost when results come in.
  const fresh = (id) => el("button", { onclick: () => link.send({ id }) });
  return {
    draw(data) {
      const kept = new Map([...tiles.children].map((tile) => [tile.dataset.id, tile]));
      const next = data.tiles.map((one) => filled(kept.get(one.id) ?? fresh(one.id), one));
      if (next.length !== kept.size || next.some((tile, at) => tile !== tiles.children[at])) tiles.replaceChildren(...next);
    },
  };
}
