// Undo and Redo. Each names the step that was on show when it was pressed.

function start(root, link) {
  let data;
  const button = (way, text) => {
    const onclick = (event) => event.detail !== 2 && !link.outbox.length && link.send({ do: way, step: data[way].id });
    return el("button", { onclick }, text);
  };
  const buttons = { undo: button("undo", "↶ Undo"), redo: button("redo", "↷ Redo") };
  root.append(buttons.undo, buttons.redo);
  return {
    draw(next) {
      data = next;
      for (const [way, one] of Object.entries(buttons)) Object.assign(one, { disabled: !data[way], title: data[way]?.what ?? "" });
    },
  };
}
