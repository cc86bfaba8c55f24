// The page of `quantize`: its JSON, with the two files' names. A ratio of null means no loss.

const MOST_OUTPUTS = 6, MOST_BARS = 240;
const FORMS = { int8: "#2f6fb7", dynamic: "#1d9a8a", int16: "#8a5cc2", "weights-int4": "#7f9c1f",
                "weights-int8": "#c2609a", "weights-float16": "#a67c52", float: "#8893a2" };
const snr = item => item.snr_db ?? Infinity;
const decibels = x => x === Infinity ? "exact" : `${x.toFixed(1)} dB`;
const percent = x => `${x.toFixed(1)}%`;
const worstChannel = output => output.channels[output.worst_channel] ?? Infinity;
const byForm = layer => ({ style: `--mark: ${FORMS[layer.form]}` });
const rankAxis = () => indexAxis(layers.length, "layer, from the one that loses most");

/** An axis for ratios, at whose ends stand those that are below 0 dB or exact. */
function decibelAxis(values) {
  const up = linearAxis(Math.min(most([10, ...values.filter(isFinite)]), 100), String, "dB");
  return { ...up, clamp: x => Math.min(Math.max(x, 0), up.ticks.at(-1)) };
}

function drawLayers() {
  const up = decibelAxis([...layers.map(snr), report.goal.snr_db ?? 0]);
  const plot = chart("noise", "Signal to noise by layer",
    "An estimate for the outputs, were that layer the only one quantised. Each 6 dB is a bit." +
    (report.goal.snr_db === null ? "" : " The line is the goal for all of them together."), rankAxis(), up);
  for (const layer of layers)
    plot.bar(layer, up.clamp(snr(layer)), `${layer.form}, ${decibels(snr(layer))}`, byForm(layer));
  if (report.goal.snr_db !== null) plot.limit(levelLine(up.clamp(report.goal.snr_db)));
}

function drawWeights() {
  const plot = chart("weights", "Weights by layer", "The pale bars are the float model's.", rankAxis(),
                     linearAxis(most([4, ...layers.map(layer => layer.float_bytes)]), bytes, "", 2));
  for (const layer of layers) {
    const text = `${layer.form}, ${bytes(layer.bytes)} from ${bytes(layer.float_bytes)}`;
    plot.bar(layer, layer.float_bytes, text, { ...byForm(layer), opacity: 0.25 });
    plot.bar(layer, layer.bytes, text, byForm(layer));
  }
}

function drawChannels(output, number) {
  const values = output.channels.map(x => x ?? Infinity), step = Math.ceil(values.length / MOST_BARS);
  const floor = report.goal.snr_db === null ? null : report.goal.snr_db - report.channel_slack_db;
  const up = decibelAxis([...values, floor ?? 0]);
  const plot = chart(`channels-${number}`, `Channels of ${output.name}`,
    "Signal to noise, as measured." + (step > 1 ? ` A bar is the worst of ${step} channels.` : "") +
    (floor > 0 ? " The line is the least that the goal allows any channel." : ""),
    indexAxis(values.length, `channel, along axis ${output.channel_axis}`), up);
  for (let start = 0; start < values.length; start += step) {
    const group = values.slice(start, start + step), worst = least(group);
    plot.column(start, group.length, up.clamp(worst),
                `channel ${start + group.indexOf(worst)}: ${decibels(worst)}`);
  }
  if (floor > 0) plot.limit(levelLine(up.clamp(floor), values.length));
}

function writeSummary() {
  const { goal, metric } = report;
  const limits = [goal.snr_db !== null && `${goal.snr_db} dB of signal to noise`,
                  goal.agreement !== null && `${figure(100 * goal.agreement)}% agreement`,
                  goal.drop !== null && `a drop in ${metric?.name} of at most ${goal.drop}`];
  add(document.body, "p", {}, `Quantised from ${report.source} for ${report.target ?? "any CPU"}. ` +
                              `The goal is ${limits.filter(Boolean).join(" and ")}.`);
  add(document.body, "p", { class: report.held_out ? "" : "bad" }, report.held_out
    ? `Judged on ${report.judged_samples} samples, apart from the ${report.calibration_samples} that calibrated.`
    : "Judged on the one sample, which also calibrated. Others may fare worse.");
  const left = Object.entries(report.float_operators).map(([name, count]) => `${count} ${name}`);
  if (left.length) add(document.body, "p", {}, `In floats: ${left.join(", ")}.`);

  const fact = summary();
  fact("size", `${bytes(report.bytes)}, from ${bytes(report.float_bytes)}`);
  if (metric) {
    const write = metric.name === "accuracy" ? percent : x => String(Number(x.toPrecision(4)));
    fact(`${metric.name} on ${metric.samples} samples`, `${write(metric.after)}, from ${write(metric.before)}`);
  }
  for (const [form, colour] of Object.entries(FORMS)) {
    const number = layers.filter(layer => layer.form === form).length;
    if (number)
      fact(form, `${number} layer${number > 1 ? "s" : ""}`).style = `border-left: 6px solid ${colour}; padding-left: 8px`;
  }
}

const optional = (items, title, key, write) => items.some(item => item[key] !== null) &&
  [title, item => item[key] ?? Infinity, item => item[key] === null ? "" : write(item)];

writeSummary();
writeTable("outputs", "Outputs", report.outputs, [
  ["name", output => output.name],
  ["signal to noise", snr, output => decibels(snr(output))],
  report.outputs.some(output => output.worst_channel !== null) &&
    ["worst channel", worstChannel,
     output => output.worst_channel === null ? "" : `${output.worst_channel}: ${decibels(worstChannel(output))}`],
  optional(report.outputs, "cosine", "cosine", output => output.cosine.toFixed(4)),
  optional(report.outputs, "agreement", "agreement", output => percent(100 * output.agreement)),
  optional(report.outputs, "same top class", "same_top", output => `${output.same_top} of ${report.judged_samples}`),
]);
if (report.integer_io.length)
  writeTable("edges", "Inputs and outputs that are now integers", report.integer_io, [
    ["name", edge => edge.name], ["type", edge => edge.type],
    ["scale", edge => edge.scale, edge => edge.scale.toPrecision(7)],
    ["zero point", edge => edge.zero_point, edge => edge.zero_point],
  ]);
add(document.body, "div", { id: "charts" });
drawLayers();
drawWeights();
report.outputs.filter(output => output.channels.length > 1)
  .sort((a, b) => worstChannel(a) - worstChannel(b) || 0).slice(0, MOST_OUTPUTS).forEach(drawChannels);
writeTable("layers", "Layers", layers, [
  ["#", layer => layer.index, layer => layer.index],
  ...["name", "operator", "form"].map(key => [key, layer => layer[key]]),
  ["signal to noise", snr, layer => decibels(snr(layer))],
  ["weights", layer => layer.bytes, layer => bytes(layer.bytes)],
  ["in float", layer => layer.float_bytes, layer => bytes(layer.float_bytes)],
]);
