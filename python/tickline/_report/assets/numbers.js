"use strict";
// Numbers as text. Throughout these scripts, users' text only goes to textContent or to a canvas.

const UNITS = { s: 1e9, ms: 1e6, us: 1e3 };

function unitFor(ns) {
  return Object.keys(UNITS).find((unit) => ns >= UNITS[unit]) ?? "us";
}

function formatTime(ns, unit = unitFor(ns), digits = 3) {
  return (ns / UNITS[unit]).toFixed(digits) + unit;
}

// A short time in a large unit gets more decimals, so that three of its digits show.
function formatInUnit(ns, unit) {
  const wanted = ns > 0 ? 2 - Math.floor(Math.log10(ns / UNITS[unit])) : 3;
  return formatTime(ns, unit, Math.min(Math.max(wanted, 3), Math.log10(UNITS[unit])));
}

// A point in time, to the microsecond, or to the nanosecond beside something shorter than 10 us.
function formatMoment(ns, length) {
  const unit = unitFor(ns), resolution = length < 10 * UNITS.us ? 1 : UNITS.us;
  return formatTime(ns, unit, Math.max(Math.round(Math.log10(UNITS[unit] / resolution)), 3));
}

// A counter's value, which may be of any size.
function formatValue(value) {
  const size = Math.abs(value);
  if (size && (size < 1e-6 || size >= 1e15)) return value.toExponential(3);
  return value.toLocaleString("en", size < 1 ? { maximumSignificantDigits: 4 } : {});
}

function counted(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

// The index of the last value that is at most `limit`, or -1.
function lastUpTo(values, limit) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
