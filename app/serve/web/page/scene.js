// A scene as the editor holds it: a list of {kind, name, points, classes, min_seconds}.

export const KINDS = { lines: "line", zones: "zone", ignore: "ignore" };
const KEYS = ["points", "classes", "min_seconds"];

const edges = (points) => points.map((point, i) => [point, points[(i + 1) % points.length]]);
const turn = ([a, b], p) => (p[0] - a[0]) * (b[1] - a[1]) - (p[1] - a[1]) * (b[0] - a[0]);
const straddles = (edge, line) => turn(line, edge[0]) * turn(line, edge[1]) < 0;

// The unit vector that points `in`: to the right, for a line from top to bottom.
export function inwards([x1, y1], [x2, y2]) {
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  return [(y2 - y1) / length, (x1 - x2) / length];
}

// What Tercel would refuse in a scene, or "".
export function flawIn(shapes) {
  for (const shape of shapes) {
    const { kind, name, points } = shape;
    if (!name || /[\p{C}\p{Zl}\p{Zp}]|[^\P{Zs} ]/u.test(name) || KEYS.includes(name)) {
      return `Give ${name ? `“${name}” another` : `each ${KINDS[kind]} a`} name.`;
    }
    if (shapes.some((other) => other !== shape && other.kind === kind && other.name === name)) {
      return `Two are called “${name}”; rename one.`;
    }
    const [a, b] = points;
    const sides = edges(points);
    if (kind === "lines") {
      if (Math.hypot(a[0] - b[0], a[1] - b[1]) < 0.002) return `Move the ends of “${name}” apart.`;
      if (a.some((value, i) => value === b[i] && value % 1 === 0)) {
        return `Nothing can cross “${name}” on the border; move it inwards.`;
      }
    } else if (sides.some((one) => sides.some((two) => straddles(one, two) && straddles(two, one)))) {
      return `“${name}” crosses itself; move its corners.`;
    } else if (Math.abs(sides.reduce((sum, side) => sum + turn(side, [0, 0]), 0)) < 1e-5) {
      return `“${name}” encloses nothing; move its corners.`;
    }
  }
  return "";
}

const isPlain = (text) => /^[a-z][\w-]*$/i.test(text) && !/^(y|n|yes|no|on|off|true|false|null)$/i.test(text);
const quoted = (text) => (isPlain(text) ? text : JSON.stringify(text));

export function asYaml(shapes) {
  const lines = [];
  for (const kind of Object.keys(KINDS)) {
    const members = shapes.filter((shape) => shape.kind === kind);
    if (members.length) lines.push(`${kind}:`);
    for (const { name, points, classes, min_seconds } of members) {
      const listed = `[${points.map((point) => `[${point.join(", ")}]`).join(", ")}]`;
      const more = [];
      if (classes?.length) more.push(`    classes: [${classes.map(quoted).join(", ")}]`);
      if (min_seconds) more.push(`    min_seconds: ${min_seconds}`);
      if (more.length) lines.push(`  ${quoted(name)}:`, `    points: ${listed}`, ...more);
      else lines.push(`  ${quoted(name)}: ${listed}`);
    }
  }
  return lines.map((line) => `${line}\n`).join("");
}
