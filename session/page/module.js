// The page of `inspect`, `check` and `bench`.

const total = key => layers.reduce((sum, layer) => sum + (layer[key] ?? 0), 0);
const totalMs = total("ms"), timed = totalMs > 0 && !report.emulated;
const counted = total("instructions") > 0, estimated = total("estimated_cycles") > 0;
const checked = [...layers, ...report.outputs].filter(item => "ok" in item);
const errorText = item => `${item.error === null ? "∞" : figure(item.error)} of ${figure(item.allowed)}`;
const rate = layer => 2e-6 * layer.macs / layer.ms;
const intensity = layer => 2 * layer.macs / layer.moved_bytes;
const layerAxis = () => indexAxis(layers.length, "layer, in the order of running");

function drawTime() {
  const [key, label, title, unit] = timed ? ["ms", figure, "Time by layer", "ms"]
    : estimated ? ["estimated_cycles", count, "Estimated cycles by layer", "cycles"]
    : counted ? ["instructions", count, "Instructions by layer", "instructions"]
    : ["macs", count, "Work by layer", "multiply-adds"];
  const caption = timed ? "The median of each layer, from calls that stop to read the clock."
    : estimated ? `An estimate from the timings of a ${report.estimated_for}, with no wait states.`
    : counted ? "Times under emulation mean nothing, so this counts instructions."
    : report.emulated ? "Times under emulation mean nothing, so this counts multiply-adds."
    : "Multiply-adds by the textbook method. For times, use wherry bench --report.";
  const up = linearAxis(most(layers.map(layer => layer[key])), label, unit);
  const plot = chart("time", title, caption, layerAxis(), up);
  for (const layer of layers) plot.bar(layer, layer[key], `${label(layer[key])} ${unit}`);
}

function drawRoofline() {
  const points = layers.filter(layer => layer.macs > 0 && layer.moved_bytes > 0 && layer.ms > 0);
  if (!timed || !points.length)
    return section("roofline", "Roofline", timed ? "No layer has multiply-adds to place on one."
                                                 : "It needs times: use wherry bench --report on a real device.");
  const peak = most(points.map(rate));
  const bandwidth = most(points.map(layer => rate(layer) / intensity(layer)));
  const across = logAxis(points.map(intensity), figure, "operations a byte read or written");
  const up = logAxis(points.map(rate), figure, "GFLOP/s");
  const plot = chart("roofline", "Roofline",
    `The roof is the best that any of these layers reached: ${figure(peak)} GFLOP/s and ` +
    `${figure(bandwidth)} GB/s. A dot's area is its share of the time.`, across, up);
  const start = Math.max(across.low, up.low / bandwidth);
  plot.limit([[start, start * bandwidth], [peak / bandwidth, peak], [across.high, peak]]);
  for (const layer of points)
    plot.dot(layer, intensity(layer), rate(layer), `${figure(rate(layer))} GFLOP/s`,
             Math.max(2.5, 22 * Math.sqrt(layer.ms / totalMs)));
}

function drawArena() {
  const peak = most(layers.map(layer => layer.live_bytes)), whole = report.arena_bytes;
  const plot = chart("arena", "Arena over time",
    `Intermediate tensors that are alive in each layer: at most ${bytes(peak)}.` +
    (whole ? " The line is the whole arena, with its gaps and one thread's scratch space." : ""),
    layerAxis(), linearAxis(Math.max(peak, whole ?? 0, 4), bytes, "", 2));
  for (const layer of layers) plot.bar(layer, layer.live_bytes, bytes(layer.live_bytes));
  if (whole) plot.limit(levelLine(whole));
}

function drawErrors() {
  const compared = layers.filter(layer => "ok" in layer);
  if (!compared.length)
    return section("error", "Error by layer", checked.length ? "Only the outputs were compared."
                                                             : "It needs the reference: use wherry check --report.");
  const share = layer => layer.error === null ? Infinity : layer.error && layer.error / layer.allowed;
  const finite = compared.map(share).filter(x => x > 0 && x < Infinity);
  const up = logAxis([0.01, 1, ...finite], figure, "error ÷ allowed");
  const plot = chart("error", "Error by layer",
    "The worst element's difference from the reference. The line is what is allowed, and an exact layer " +
    "sits on the floor.", layerAxis(), up);
  plot.limit(levelLine(1));
  for (const layer of compared)
    plot.dot(layer, layer.index, Math.min(Math.max(share(layer), up.low), up.high), errorText(layer));
}

function writeSummary() {
  add(document.body, "p", {}, `For ${report.target}` + (report.device ? `, on ${report.device}` : "") +
      (report.typical_sizes ? ". Symbolic sizes are drawn at the typical values below." : "."));
  for (const role of ["input", "output"]) {
    const tensors = report[`${role}s`];
    for (const tensor of tensors.filter((tensor, i) => i < 8 || tensor.ok === false))
      add(document.body, "p", { class: tensor.ok === false ? "bad" : "" },
          `${role} ${tensor.name}: ${tensor.dtype} ${tensor.shape}` +
          ("ok" in tensor ? `, error ${errorText(tensor)} allowed` : ""));
    if (tensors.length > 8) add(document.body, "p", {}, `${tensors.length} ${role}s in all`);
  }

  const fact = summary();
  const first = checked.find(item => !item.ok);
  if (first) fact("first to differ", first.name, "bad");
  else if (checked.length) fact("check", "passed");
  if (timed) {
    const sorted = [...report.seconds].sort((a, b) => a - b), n = sorted.length;
    fact(`median of ${n} calls`, `${figure(500 * (sorted[(n - 1) >> 1] + sorted[n >> 1]))} ms`);
    fact("threads", report.threads);
  }
  if (report.instructions) fact("instructions", count(report.instructions));
  if (report.estimated_cycles) fact("cycles (estimate)", count(report.estimated_cycles));
  fact("layers", layers.length);
  fact("multiply-adds", count(report.macs));
  fact("weights", bytes(report.weight_bytes));
  fact("code", bytes(report.code_bytes));
  fact("arena", report.arena_bytes === null ? "depends on the inputs" : bytes(report.arena_bytes));
}

const columns = [
  ["#", layer => layer.index, layer => layer.index],
  ...["name", "operations", "schedule", "shape"].map(key => [key, layer => layer[key]]),
  layers.some(layer => layer.device !== "cpu") && ["device", layer => layer.device],
  ["multiply-adds", layer => layer.macs, layer => count(layer.macs)],
  ["weights", layer => layer.weight_bytes, layer => bytes(layer.weight_bytes)],
  ["arena", layer => layer.live_bytes, layer => bytes(layer.live_bytes)],
  counted && ["instructions", layer => layer.instructions, layer => count(layer.instructions)],
  estimated && ["cycles (estimate)", layer => layer.estimated_cycles,
                layer => count(layer.estimated_cycles)],
  timed && ["ms", layer => layer.ms, layer => layer.ms.toFixed(4)],
  timed && ["share", layer => layer.ms, layer => `${(100 * layer.ms / totalMs).toFixed(1)}%`],
  layers.some(layer => "ok" in layer) &&
    ["error", layer => "ok" in layer ? layer.error ?? Infinity : -1,
     layer => "ok" in layer ? errorText(layer) : ""],
];

writeSummary();
if (layers.length) {
  add(document.body, "div", { id: "charts" });
  drawTime();
  drawRoofline();
  drawArena();
  drawErrors();
  writeTable("layers", "Layers", layers, columns);
}
