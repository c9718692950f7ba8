// A box to choose or type a class in, on its own. With `chosen` it goes on showing the choice, as a select box does.

function start(root, link) {
  let data;
  const { element, input } = classBox(() => data.classes, (choice) => (link.send(choice), input.blur()));
  input.addEventListener("blur", () => data.chosen && (input.value = ""));
  root.append(element);
  return {
    draw(next) {
      data = next;
      Object.assign(input, { ariaLabel: data.label, placeholder: data.chosen ?? data.label });
      input.classList.toggle("chosen", Boolean(data.chosen));
    },
  };
}
