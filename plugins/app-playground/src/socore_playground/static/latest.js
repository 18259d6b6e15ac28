// Work that follows typing: it waits for a pause, and a newer call aborts an older one.

const PAUSE = 250; // milliseconds

export function latestOnly(task) {
  let timer;
  let controller;
  return (argument) => {
    clearTimeout(timer);
    controller?.abort();
    controller = new AbortController();
    timer = setTimeout(task, PAUSE, argument, controller.signal);
  };
}
