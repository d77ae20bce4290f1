// The page reads and plays without this. It adds the switch between an event's two films.
for (const box of document.querySelectorAll(".switch input")) {
  const [heat, plain] = box.closest("article").querySelectorAll("video");
  box.parentElement.hidden = false;
  box.addEventListener("change", () => {
    const [from, to] = box.checked ? [plain, heat] : [heat, plain];
    const playing = !from.paused;
    from.pause();
    [from.hidden, to.hidden] = [true, false];
    if (from.currentTime) [to.preload, to.currentTime] = ["auto", from.currentTime];
    to.defaultPlaybackRate = to.playbackRate = from.playbackRate;
    if (playing) to.play().catch(() => {});  // a second click interrupts it
  });
}

// One film at a time, since they loop.
document.addEventListener("play", ({ target }) => {
  for (const video of document.querySelectorAll("video")) {
    if (video !== target && !video.paused) video.pause();
  }
}, true);

// Not every browser unfolds what a link leads to.
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[href^='#']");
  const fold = link && document.querySelector(link.hash)?.closest("details");
  if (fold) fold.open = true;
});
