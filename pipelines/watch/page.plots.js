// Draws one plot of /previews on a canvas. Each function returns what lies under a point, for the pointer.
"use strict";

const COLOURS = ["#6cb4ff", "#ffc857", "#5fd3a0", "#ff8fa3", "#c3a6ff", "#7de2e8", "#ffa463", "#b8c0cc"];
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
// For phases, whose two ends meet.
const WHEEL = [[226, 217, 226], [98, 118, 186], [47, 20, 54], [178, 86, 82], [226, 217, 226]];
const GREY = "#9aa5b5";

// JSON has null for what is missing or flagged.
const shown = (convert) => (value) => (value === null ? NaN : convert(value));
const plain = shown((value) => value);
const decibels = shown((value) => 10 * Math.log10(value));
const degrees = shown((value) => (value * 180) / Math.PI);
const brief = (value, digits = 3) => (Number.isFinite(value) ? `${+value.toPrecision(digits)}` : "no data");

function range(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value) && value < low) low = value;
    if (Number.isFinite(value) && value > high) high = value;
  }
  const middle = high === low ? low : 0;
  return high > low ? [low, high] : [middle - 1, middle + 1];
}

function sized(canvas, width, height) {
  const pen = Object.assign(canvas, { width, height }).getContext("2d");
  return Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: GREY, imageSmoothingEnabled: false });
}

function drawLines(canvas, plot, convert) {
  const pen = sized(canvas, 320, 250);
  const isPhase = convert === degrees;
  const values = plot.values.map(convert);
  const [left, top, width, height] = [42, 6, 270, 190];
  const [x0, x1] = range(plot.peaks_ns ? [...plot.x, -plot.x[0]] : plot.x);
  const [y0, y1] = isPhase ? [-180, 180] : range(convert === plain ? [0, ...values] : values);
  pen.strokeStyle = "#3b4554";
  pen.strokeRect(left, top, width, height);
  for (const share of [0, 0.5, 1]) {
    pen.textAlign = "right";
    const y = y0 + share * (y1 - y0);
    pen.fillText(convert === decibels ? y.toFixed(1) : brief(y), left - 5, top + height * (1 - share) + 4, left - 6);
    pen.textAlign = ["left", "center", "right"][2 * share];
    pen.fillText(`${brief(x0 + share * (x1 - x0), 6)}${share === 1 ? ` ${plot.unit}` : ""}`, left + share * width, top + height + 14);
  }
  pen.textAlign = "left";
  const steps = plot.x.slice(1).map((x, point) => Math.abs(x - plot.x[point]));
  const usual = [...steps].sort((a, b) => a - b)[steps.length >> 1];
  plot.labels.forEach((label, line) => {
    pen.strokeStyle = pen.fillStyle = COLOURS[line];
    const columns = plot.labels.length > 4 ? 4 : 2;
    const peak = plot.peaks_ns ? `: ${brief(plot.peaks_ns[line] ?? NaN, 4)}` : "";
    pen.fillText(label + peak, left + ((line % columns) * width) / columns, 228 + 14 * Math.floor(line / columns), width / columns - 4);
    pen.beginPath();
    const valid = (point) => Number.isFinite(values[line * plot.width + point]);
    plot.x.forEach((x, point) => {
      const at = [left + (width * (x - x0)) / (x1 - x0), top + (height * (y1 - values[line * plot.width + point])) / (y1 - y0)];
      // No line crosses flagged channels, or the gap between two bands.
      const joins = !isPhase && point > 0 && valid(point - 1) && steps[point - 1] < 3 * usual;
      if (joins) return pen.lineTo(...at);
      pen.moveTo(...at);
      pen.fillRect(at[0] - 1, at[1] - 1, 2, 2);
    });
    pen.stroke();
  });
  return (x) => ({ text: `${brief(x0 + ((x - left) / width) * (x1 - x0), 6)} ${plot.unit}` });
}

function colour(palette, share) {
  const place = Math.min(0.999, Math.max(0, share)) * (palette.length - 1);
  const [from, to] = [palette[Math.floor(place)], palette[Math.floor(place) + 1]];
  return [...from.map((part, i) => part + (place % 1) * (to[i] - part)), 255];
}

// Every column gets at least a pixel, so that no antenna is lost.
function drawGrid(canvas, plot, values, { isPhase = false, square = true, footer = "" }) {
  const [columns, rows] = [plot.width, values.length / plot.width];
  const width = columns * Math.max(1, Math.round(256 / columns));
  const height = square ? (rows * width) / columns : 192;
  const pen = sized(canvas, width + 60, height + 20);
  const palette = isPhase ? WHEEL : VIRIDIS;
  const colours = Array.from({ length: 256 }, (_, n) => colour(palette, n / 255));
  const [low, high] = isPhase ? [-180, 180] : range(values);
  const pixels = new ImageData(columns, rows);
  values.forEach((v, i) => Number.isFinite(v) && pixels.data.set(colours[Math.round((255 * (v - low)) / (high - low))] ?? colours[0], 4 * i));
  const source = new OffscreenCanvas(columns, rows);
  source.getContext("2d").putImageData(pixels, 0, 0);
  pen.drawImage(source, 0, 0, width, height);
  pen.fillText(brief(high), width + 20, 10, 40);
  pen.fillText(brief(low), width + 20, height, 40);
  pen.fillText(footer, 0, height + 14);
  for (let y = 0; y < height; ++y) {
    pen.fillStyle = `rgb(${colour(palette, 1 - y / height).slice(0, 3)})`;
    pen.fillRect(width + 8, y, 8, 1);
  }
  return (x, y) => {
    const [column, row] = [Math.floor((x * columns) / width), Math.floor((y * rows) / height)];
    return column < columns && row < rows ? { column, row, value: brief(values[row * columns + column]) } : null;
  };
}

const span = (names) => `${names[0]} … ${names.at(-1)}`;

function drawMatrix(canvas, plot) {
  const n = plot.width;
  const power = (row, column) => plain(plot.autos[0][Math.min(row, column)]) * plain(plot.autos[1][Math.max(row, column)]);
  const coefficient = (v, i) => (i % (n + 1) === 0 ? NaN : plain(v) / Math.sqrt(power(Math.floor(i / n), i % n)));
  const cellAt = drawGrid(canvas, plot, plot.values.map(coefficient), { footer: span(plot.labels) });
  return (x, y) => {
    const cell = cellAt(x, y);
    if (!cell) return null;
    const [antenna, other] = [plot.labels[cell.row], plot.labels[cell.column]];
    return { text: `${antenna} × ${other}: ${cell.value}`, choice: { antenna, with: other === antenna ? "" : other } };
  };
}

function drawGains(canvas, plot, convert) {
  const footer = `${span(plot.labels)} across; ${span(plot.x.map((x) => brief(x, 6)))} ${plot.unit} down`;
  const cellAt = drawGrid(canvas, plot, plot.values.map(convert), { isPhase: convert === degrees, square: false, footer });
  return (x, y) => {
    const cell = cellAt(x, y);
    if (!cell) return null;
    const antenna = plot.labels[cell.column];
    return { text: `${antenna}, ${brief(plot.x[cell.row], 6)} ${plot.unit}: ${cell.value}`, choice: { antenna, with: "" } };
  };
}

function drawImage(canvas, plot) {
  const cellAt = drawGrid(canvas, plot, plot.values.map(plain), {});
  return (x, y) => ({ text: cellAt(x, y)?.value ?? "" });
}

// Each kind's title, the function that draws it, and how its values are shown.
const KINDS = {
  spectrum: ["Spectrum (dB)", drawLines, decibels],
  phase: ["Fringe phase (degrees)", drawLines, degrees],
  amplitude: ["Fringe amplitude", drawLines, plain],
  delays: ["Delay spectrum, and its peak", drawLines, plain],
  matrix: ["Correlation coefficient, middle channel", drawMatrix],
  image: ["Image (north up, east left)", drawImage],
  gain_amplitudes: ["Amplitudes of the gains", drawGains, plain],
  gain_phases: ["Phases of the gains (degrees)", drawGains, degrees],
  gain_amplitude: ["Gain amplitude", drawLines, plain],
  gain_phase: ["Gain phase (degrees)", drawLines, degrees],
};
