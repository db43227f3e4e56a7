// Displays the `view` that Python sends, and sends back commands. It contains no game logic.

const ARROW_STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const REPLY_TIMEOUT_MS = 5000;
const DISCONNECTED_NOTICE = "The kernel has stopped or restarted: run this cell again to play.";
const TIMEOUT_NOTICE = "No answer from the kernel. If it isn't busy, run this cell again.";

function createElement(tag, className, properties = {}) {
  return Object.assign(document.createElement(tag), { className }, properties);
}

// Gives `parent` one child for each item. Existing children are reused, because a browser drops a
// click whose button is replaced while the mouse is down.
function syncChildren(parent, tag, items, updateNode, getKey = (_, index) => String(index)) {
  const staleNodes = new Map([...parent.children].map((node) => [node.dataset.key, node]));
  items.forEach((item, index) => {
    const key = getKey(item, index);
    const node = staleNodes.get(key) ?? parent.appendChild(createElement(tag, ""));
    staleNodes.delete(key);
    node.dataset.key = key;
    updateNode(node, item, index);
  });
  staleNodes.forEach((node) => node.remove());
}

// Python updates the fallback output by its display id, but JupyterLab forgets those ids when the
// page reloads. So also write it to the notebook's model, in front ends that expose one.
function updateFallback(model) {
  const { fallback, fallbackClass } = model.get("view");
  if (!fallback) return; // the model is created before its first view
  for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
    for (let index = 0; index < (outputs?.length ?? 0); index++) {
      const html = String(outputs.get(index).data["text/html"] ?? "");
      if (html.includes(fallbackClass) && html !== fallback["text/html"]) {
        outputs.set(index, { output_type: "display_data", data: fallback, metadata: {} });
      }
    }
  }
}

function initialize({ model }) {
  model.on("change:view", () => updateFallback(model));
  updateFallback(model);
}

function render({ model, el }) {
  const root = createElement("div", "pyramid", { tabIndex: 0 });
  const [table, labels, hotspots, warning, timeline, buttons, footer, counters, caption, message] =
    "table labels hotspots warning timeline buttons footer counters caption message"
      .split(" ")
      .map((name) => createElement("div", `pyramid-${name}`));
  const image = createElement("img", "", { draggable: false });
  const fallbackStyle = createElement("style", "");
  const kernel = model.widget_manager?.kernel;
  let replyTimer, footerWidth;
  message.role = "status";
  warning.role = "alert";
  table.append(image, labels, hotspots, warning);
  // All text that can wrap goes below the controls, so that no control moves between steps.
  footer.append(counters, caption, message);
  root.append(fallbackStyle, table, timeline, buttons, footer);
  el.append(root);

  function sendCommand(command) {
    if (root.classList.contains("disconnected")) return;
    replyTimer ??= setTimeout(() => (warning.textContent = TIMEOUT_NOTICE), REPLY_TIMEOUT_MS);
    try {
      model.send(command);
    } catch {
      showDisconnected(); // the comm is closed
    }
  }

  function showDisconnected() {
    clearTimeout(replyTimer);
    root.classList.add("disconnected");
    warning.textContent = DISCONNECTED_NOTICE;
  }

  function updateHotspot(node, { command, label, focusable, style }, index) {
    node.className = focusable ? "pyramid-hotspot focusable" : "pyramid-hotspot";
    Object.assign(node, { ariaLabel: label, tabIndex: focusable ? 0 : -1 });
    Object.assign(node.style, style, { zIndex: index });
    node.dataset.command = command;
  }

  function updateTick(node, { title, verdict, value }, index) {
    Object.assign(node, { className: `pyramid-tick ${verdict}`, title, tabIndex: -1 });
    node.classList.toggle("current", index === model.get("view").index);
    node.style.setProperty("--value", Math.min(Math.max(value ?? 1, 0), 1));
    node.dataset.command = index;
  }

  function updateLabel(node, { text, style }) {
    node.textContent = text;
    Object.assign(node.style, style);
  }

  function updateView() {
    const view = model.get("view");
    const hadFocus = root.contains(document.activeElement);
    replyTimer = clearTimeout(replyTimer);
    warning.textContent = "";
    fallbackStyle.textContent = `.${view.fallbackClass} { display: none }`;
    // At a fixed width the footer never shrinks: a page scrolled to its end would shift.
    const isResized = footerWidth && footerWidth !== footer.offsetWidth;
    footer.style.minHeight = isResized ? "" : `${footer.offsetHeight}px`;
    footerWidth = footer.offsetWidth;
    Object.assign(image, { src: view.image, alt: view.alt });
    caption.textContent = view.message.startsWith(view.caption) ? "" : view.caption;
    message.textContent = view.message;
    syncChildren(labels, "span", view.labels, updateLabel);
    syncChildren(counters, "span", view.counters, (node, text) => (node.textContent = text));
    syncChildren(hotspots, "button", view.hotspots ?? [], updateHotspot, ({ label }) => label);
    syncChildren(timeline, "button", view.timeline ?? [], updateTick);
    if (hadFocus && !root.contains(document.activeElement)) root.focus({ preventScroll: true });
  }

  function moveFocus(step) {
    const nodes = [...hotspots.querySelectorAll(".focusable")];
    const index = nodes.sort((a, b) => a.offsetLeft - b.offsetLeft).indexOf(document.activeElement);
    nodes.at(index < 0 ? Math.min(step, 0) : (index + step) % nodes.length)?.focus();
  }

  root.onclick = ({ target, detail }) => {
    if (target.dataset.command) sendCommand(target.dataset.command);
    // A button that kept the focus after a click would be pressed again by a later Enter.
    if (detail) root.focus({ preventScroll: true });
  };

  root.onkeydown = (event) => {
    const { key, target } = event;
    if (key === "Escape") el.closest("[tabindex]")?.focus();
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    const isShiftEnter = event.shiftKey && key === "Enter";
    if (hasModifier || isShiftEnter || key === "Escape" || key === "Tab") return;
    // Jupyter must not receive other keys: x would cut the cell, and d d would delete it.
    event.stopPropagation();
    const button = model.get("buttons").find((candidate) => candidate.key === key);
    if (button) sendCommand(button.command);
    else if (key in ARROW_STEPS) moveFocus(ARROW_STEPS[key]);
    else if (key === "Enter" && target.dataset.command) sendCommand(target.dataset.command);
    else return;
    event.preventDefault();
  };

  for (const { command, label, key, tooltip } of model.get("buttons")) {
    const properties = { textContent: label, title: `${tooltip} (key: ${key})` };
    buttons.appendChild(createElement("button", "", properties)).dataset.command = command;
  }
  model.on("change:view", updateView);
  model.on("comm_live_update", showDisconnected); // fires on a restart, but not on a shutdown
  kernel?.disposed?.connect(showDisconnected);
  updateView();
  return () => {
    clearTimeout(replyTimer);
    kernel?.disposed?.disconnect(showDisconnected);
  };
}

export default { initialize, render };
