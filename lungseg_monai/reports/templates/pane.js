// One plane on a canvas, with its own zoom. Its rows run along the volume's axis "down", and its columns "across".
const MOST_ZOOM = 12;

class Pane {
  zoom = 1;
  centre = [0.5, 0.5];

  constructor(figure, axis) {
    Object.assign(this, { figure, axis, across: axis === 2 ? 1 : 2, down: axis === 0 ? 1 : 0 });
    this.canvas = figure.querySelector("canvas");
    this.slider = figure.querySelector("input");
    this.slider.max = volume.shape[axis] - 1;
    this.picture = new OffscreenCanvas(samples[this.across].length, samples[this.down].length);
    this.fills = new OffscreenCanvas(this.picture.width, this.picture.height);
  }

  // The picture's corner and size on the canvas, in CSS pixels. Panning stops at the picture's edge.
  frame() {
    const room = [this.canvas.clientWidth, this.canvas.clientHeight];
    const lengths = [volume.lengths[this.across], volume.lengths[this.down]];
    const scale = this.zoom * Math.min(room[0] / lengths[0], room[1] / lengths[1]);
    const size = lengths.map((length) => length * scale);
    this.centre = this.centre.map((share, way) => {
      const half = Math.min(room[way] / size[way] / 2 || 0.5, 0.5);
      return clamp(share, half, 1 - half);
    });
    return { corner: room.map((side, way) => side / 2 - this.centre[way] * size[way]), size };
  }

  // Where a point of the window lies in the picture, from 0 to 1 across and down.
  locate({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect(), { corner, size } = this.frame();
    return [clientX - box.left, clientY - box.top].map((at, way) => (at - corner[way]) / size[way]);
  }

  placeAt(point, place) {
    const [x, y] = this.locate(point);
    return Object.assign([...place], { [this.across]: indexAt(this.across, x), [this.down]: indexAt(this.down, y) });
  }

  pan(...pixels) {
    const { size } = this.frame();
    this.centre = this.centre.map((share, way) => share - pixels[way] / size[way]);
  }

  // What lies under the point stays there.
  magnify(factor, point) {
    const fixed = point ? this.locate(point) : this.centre, before = this.zoom;
    this.zoom = clamp(before * factor, 1, MOST_ZOOM);
    this.centre = this.centre.map((share, way) => fixed[way] + (share - fixed[way]) * before / this.zoom);
  }

  draw({ place, window, overlay, plane }) {
    const index = place[this.axis], { canvas } = this, { corner, size } = this.frame();
    const name = this.axis === 1 ? "Coronal" : "Sagittal";
    const caption = this.axis ? `${name} ${index + 1}/${volume.shape[this.axis]}` : volume.captions[index];
    const label = this.figure.querySelector("figcaption");
    if (label.textContent !== caption) label.textContent = caption;
    this.slider.value = index;
    this.slider.setAttribute("aria-valuetext", caption);
    this.figure.dataset.zoom = this.zoom;
    if (this.figure.hidden) return;

    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.prepare(index, window);
    pen.drawImage(this.picture, ...corner, ...size);
    pen.imageSmoothingEnabled = false;
    if (overlay === "fill") pen.drawImage(this.fills, ...corner, ...size);
    const onCanvas = new DOMMatrix([size[0] / this.picture.width, 0, 0, size[1] / this.picture.height, ...corner]);
    for (const [colour, outline] of overlay === "off" ? [] : this.outlines) {
      const path = new Path2D();
      path.addPath(outline, onCanvas);
      Object.assign(pen, { strokeStyle: `rgb(${colour})`, lineWidth: 1.25, lineCap: "square" });
      pen.stroke(path);
    }
    if (plane === "all") this.drawTicks(pen, place, corner, size);
  }

  // Marks at the edges show where the other two planes lie, and hide nothing.
  drawTicks(pen, place, corner, size) {
    const [x, y] = [this.across, this.down].map((axis, way) => corner[way] + size[way] * shareOf(axis, place[axis]));
    const [left, top] = corner.map((at) => Math.max(at, 0));
    const [right, bottom] = [this.canvas.clientWidth - left, this.canvas.clientHeight - top];
    pen.fillStyle = "#ff4fa3";
    for (const start of [left, right - 14]) pen.fillRect(start, y - 1, 14, 2);
    for (const start of [top, bottom - 14]) pen.fillRect(x - 1, start, 2, 14);
  }

  // The grey picture, the fills and the outlines of one plane, kept until another is asked for.
  prepare(index, window) {
    if (this.prepared === `${index} ${window}`) return;
    this.prepared = `${index} ${window}`;
    const [greys, regions, classes] = ["greys", "regions", "classes"].map((name) => cut(name, this, index));
    const { width, height } = this.picture, table = volume.windows[window];
    const picture = new ImageData(width, height), fills = new ImageData(width, height);
    const grey = picture.data.fill(255), fill = fills.data;
    for (let at = 0; at < greys.length; at++) {
      grey[4 * at] = grey[4 * at + 1] = grey[4 * at + 2] = table[greys[at]];
      const colour = classes[at] ? volume.classColours[classes[at]] : regions[at] >= volume.fluid && volume.fluidColour;
      if (colour) {
        fill.set(colour, 4 * at);
        fill[4 * at + 3] = volume.opacity;
      }
    }
    this.picture.getContext("2d").putImageData(picture, 0, 0);
    this.fills.getContext("2d").putImageData(fills, 0, 0);
    this.outlines = new Map();
    this.trace(regions, (region) => (region >= volume.fluid ? volume.fluidColour : region && volume.lungColour));
    this.trace(classes, (value) => volume.classColours[value]);
  }

  // Adds each border between two values to the outline of the higher one's colour.
  trace(mask, colourOf) {
    const { width, height } = this.picture;
    const border = (one, other, x, y, right, down) => {
      const colour = colourOf(Math.max(one, other));
      if (!colour) return;
      if (!this.outlines.has(colour)) this.outlines.set(colour, new Path2D());
      const outline = this.outlines.get(colour);
      outline.moveTo(x, y);
      outline.lineTo(x + right, y + down);
    };
    for (let y = 0, at = 0; y < height; y++) {
      for (let x = 0; x < width; x++, at++) {
        if (x && mask[at] !== mask[at - 1]) border(mask[at], mask[at - 1], x, y, 0, 1);
        if (y && mask[at] !== mask[at - width]) border(mask[at], mask[at - width], x, y, 1, 0);
      }
    }
  }
}
