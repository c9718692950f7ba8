// The camera's picture, each class's confidence, and a button to hold for recording. One frame is under way at a time.

const SIDE = 448;  // of a frame's longer side
const TROUBLES = {
  NotAllowedError: "The browser may not use the camera. Allow it beside the address bar, then reload the page.",
  NotFoundError: "No camera was found. Plug one in, then reload the page.",
  NotReadableError: "The camera is in use by another program. Close that, then reload the page.",
};

function start(root, link) {
  const video = el("video", { muted: true, playsInline: true, autoplay: true }), canvas = el("canvas");
  const verdict = el("h4", { className: "cut" }), trouble = el("p", { className: "trouble", role: "alert", hidden: true });
  const list = el("div", { className: "list" }), rows = new Map();
  const box = el("input", { placeholder: "Add a class, then Enter", ariaLabel: "Add a class", maxLength: 255 });
  root.append(trouble, el("div", { className: "view" }, video, verdict), el("div", { className: "side" }, list, box));
  let stream, recording = null, tapped = null, isStopped = false;

  box.onkeydown = (event) => {
    event.stopPropagation();
    if (event.key === "Enter" && box.value.trim()) link.send({ do: "class", label: box.value }), (box.value = "");
  };

  function sendFrame() {
    if (link.outbox.length || video.readyState < 2 || isStopped) return;
    const scale = Math.min(1, SIDE / Math.max(video.videoWidth, video.videoHeight));
    Object.assign(canvas, { width: video.videoWidth * scale, height: video.videoHeight * scale });
    canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
    link.send({ do: "frame", jpeg: canvas.toDataURL("image/jpeg", 0.85).split(",")[1], record: recording ?? tapped });
    tapped = null;
  }
  const timer = setInterval(() => document.hidden || sendFrame(), 20);

  (async () => {
    try {
      if (!navigator.mediaDevices) throw new Error("Browsers give the camera only to pages on localhost or https.");
      video.srcObject = stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
      if (isStopped) stop();
    } catch (error) {
      Object.assign(trouble, { hidden: false, textContent: TROUBLES[error.name] ?? error.message });
      root.classList.add("blind");
    }
  })();

  function stop() {
    isStopped = true;
    clearInterval(timer);
    for (const track of stream?.getTracks() ?? []) track.stop();
  }

  function drawRow({ label, share, examples }) {
    if (!rows.has(label)) {
      const hold = el("button", { ariaLabel: `Hold to record ${label}` }, "● Hold to record");
      const press = (isDown) => () => {
        recording = isDown ? (tapped = label) : null;
        hold.classList.toggle("primary", isDown);
      };
      hold.onpointerdown = (event) => (hold.setPointerCapture(event.pointerId), press(true)());
      hold.onkeydown = (event) => event.key === " " && press(true)();
      hold.onpointerup = hold.onpointercancel = hold.onkeyup = hold.onblur = press(false);
      const parts = [el("strong", { className: "cut" }, label), el("span", { className: "faint" }), hold, el("progress", { max: 1, ariaLabel: label })];
      rows.set(label, el("div", { className: "class" }, ...parts));
    }
    const row = rows.get(label);
    [row.children[1].textContent, row.children[3].value] = [examples, share];
    return row;
  }

  return {
    stop,
    draw(data) {
      verdict.textContent = data.verdict;
      root.dataset.answers = link.sent - link.outbox.length;
      const drawn = data.classes.map(drawRow);
      if (drawn.length !== list.children.length || drawn.some((row, at) => row !== list.children[at])) list.replaceChildren(...drawn);
    },
  };
}
