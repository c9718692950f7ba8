// The photos in sections. A click selects, Shift extends, and the bar acts on what is selected.

function start(root, link) {
  const selected = new Set(), tiles = new Map(), heads = new Map();
  let data, anchor;

  const act = (action, ids = [...selected]) => {
    if (!ids.length) return;
    link.send({ ...action, ids });
    for (const id of ids) tiles.get(id)?.classList.add("busy");
    selected.clear();
    mark();
  };
  const moveBox = (placeholder, action, ids) => classBox(() => data.classes, (choice) => act({ do: action, ...choice }, ids()), placeholder);
  const button = (text, title, action, className = "") => el("button", { title, className, onclick: () => act({ do: action }) }, text);
  const confirm = button("✓ Confirm", "These answers are right (Enter)", "confirm", "primary");
  const apart = button("Set apart", "Make a group of their own, with no label", "apart");
  const move = moveBox("Move to a class…", "move", () => [...selected]);
  const refuse = button(NONE_OF_THESE, "They belong to no class", "refuse");
  const remove = button("Remove", "Take them out of the task", "remove", "quiet");
  const tally = el("button", { className: "quiet tally", title: "Select none (Esc)", onclick: () => (selected.clear(), mark()) });
  const body = el("div");
  root.append(el("div", { className: "row bar" }, tally, confirm, move.element, refuse, apart, remove), body);
  root.onkeydown = (event) => {
    if (event.key === "Escape") selected.clear(), mark();
    if (event.key === "Enter" && event.target.classList.contains("photo")) event.preventDefault(), confirm.click();
  };

  function mark() {
    for (const [id, tile] of tiles) tile.firstChild.ariaPressed = String(selected.has(id));
    for (const control of [tally, confirm, move.input, refuse, apart, remove]) control.disabled = !selected.size;
    tally.textContent = selected.size ? `${selected.size} selected ✕` : "Click photos";
  }

  function pick(id, event) {
    const order = data.sections.flatMap((section) => section.tiles.map((tile) => tile.id));
    if (event.shiftKey && order.includes(anchor)) {
      const [from, to] = [order.indexOf(anchor), order.indexOf(id)].sort((a, b) => a - b);
      for (const one of order.slice(from, to + 1)) selected.add(one);
    } else if (!selected.delete(id)) selected.add(id);
    anchor = id;
    mark();
  }

  function drawTile(one) {
    if (!tiles.has(one.id)) {
      const open = () => link.send({ do: "open", ids: [one.id] });
      const photo = el("button", { className: "photo", onclick: (event) => pick(one.id, event), ondblclick: open }, el("img", { loading: "lazy", draggable: false }));
      const parts = ["verdict cut", "copies", "name cut faint"].map((className) => el("span", { className }));
      tiles.set(one.id, el("div", {}, photo, ...parts, el("button", { className: "open", title: "Open", ariaLabel: "Open", onclick: open }, "⤢")));
    }
    const tile = tiles.get(one.id), [photo, verdict, copies, name] = tile.children;
    const isWaiting = link.outbox.some((action) => action.ids.includes(one.id));
    tile.className = `tile ${one.tone}${isWaiting ? " busy" : ""}`;
    Object.assign(tile.dataset, { name: one.name, answer: one.answer });
    photo.title = photo.firstChild.alt = one.title;
    photo.disabled = one.tone === "gone";
    if (one.src && photo.firstChild.getAttribute("src") !== one.src) photo.firstChild.src = one.src;
    [verdict.textContent, copies.textContent, name.textContent] = [one.badge, one.copies > 1 ? `×${one.copies}` : "", one.short];
    return tile;
  }

  function drawSection(section) {
    if (!heads.has(section.id)) {
      const now = () => data.sections.find((one) => one.id === section.id);
      const send = (action) => (event) => event.detail < 2 && link.send({ do: action, ids: action === "more" ? [] : now().ids, section: section.id });
      const all = () => {
        const isAll = now().ids.every((id) => selected.has(id));
        for (const id of now().ids) isAll ? selected.delete(id) : selected.add(id);
        mark();
      };
      const head = el(
        "div", { className: "row head" }, el("h4", { className: "cut" }), el("span", { className: "faint" }),
        section.isOwn && el("button", { className: "quiet", title: "Put these back where they were", onclick: send("ungroup") }, "Ungroup"),
        section.isGroup && moveBox("Name this group…", "name", () => now().ids).element,
        section.isGroup && el("button", { className: "quiet", onclick: send("split") }, "Split"),
        el("button", { className: "quiet", onclick: all }, "Select all"),
      );
      heads.set(section.id, el("section", {}, head, el("div", { className: "tiles" }), el("button", { className: "quiet", onclick: send("more") })));
    }
    const whole = heads.get(section.id), [head, grid, more] = whole.children;
    [head.children[0].textContent, head.children[1].textContent] = [section.title, section.about];
    arrange(grid, section.tiles.map(drawTile));
    Object.assign(more, { hidden: !section.more, textContent: `Show ${section.more} more` });
    return whole;
  }

  /** Children that are in place stay untouched, and so keep the focus and what was typed. */
  function arrange(parent, children) {
    if (children.length !== parent.children.length || children.some((child, at) => child !== parent.children[at])) parent.replaceChildren(...children);
  }

  return {
    draw(next) {
      data = next;
      const ids = new Set(data.sections.flatMap((section) => section.ids));
      for (const id of selected) if (!ids.has(id)) selected.delete(id);
      confirm.hidden = !data.hasAnswers;
      apart.hidden = !data.sections.some((section) => section.isGroup);
      arrange(body, data.sections.map(drawSection));
      for (const held of [tiles, heads]) for (const [id, node] of held) if (!node.isConnected) held.delete(id);
      mark();
    },
  };
}
