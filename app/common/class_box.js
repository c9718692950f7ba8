// A box to choose or type a class in, on its own.

function start(root, link) {
  let data;
  const box = classBox(() => data.classes, (choice) => link.send(choice));
  root.append(box.element);
  return {
    draw(next) {
      data = next;
      box.input.placeholder = box.input.ariaLabel = data.placeholder;
    },
  };
}
