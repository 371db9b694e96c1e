// The scan and its masks as bytes, by (slice, row, column), and the planes that are cut from them.
const volume = JSON.parse(document.getElementById("volume").textContent);
const [slices, height, width] = volume.shape;
const strides = [height * width, width, 1];
const voxels = { greys: new Uint8Array(slices * strides[0]) };

function blob(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Blob([bytes]);
}

async function loadMask(name) {
  const stream = blob(volume[name]).stream().pipeThrough(new DecompressionStream("deflate"));
  voxels[name] = new Uint8Array(await new Response(stream).arrayBuffer());
}

const decoder = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });

async function loadSlice(slice) {
  const picture = await createImageBitmap(blob(volume.greys[slice]));
  decoder.drawImage(picture, 0, 0);
  picture.close();
  const rgba = decoder.getImageData(0, 0, width, height).data;
  const greys = voxels.greys.subarray(slice * strides[0]);
  for (let at = 0; at < strides[0]; at++) greys[at] = rgba[4 * at];
}

// The indices along an axis as a picture has them: evenly spaced, and with the head at the top.
const samples = [volume.rows, ...[height, width].map((count) => [...Array(count).keys()])];

// Where an index lies in such a picture, from 0 to 1, and the other way round.
function shareOf(axis, index) {
  return axis ? (index + 0.5) / volume.shape[axis] : volume.depths[index];
}

function indexAt(axis, share) {
  return samples[axis][clamp(Math.floor(share * samples[axis].length), 0, samples[axis].length - 1)];
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

// One plane of "greys", "regions" or "classes", row by row.
function cut(name, { axis, across, down }, index) {
  const source = voxels[name], columns = samples[across].length, step = strides[across];
  const plane = new Uint8Array(samples[down].length * columns);
  samples[down].forEach((row, y) => {
    const start = index * strides[axis] + row * strides[down];
    for (let x = 0; x < columns; x++) plane[y * columns + x] = source[start + x * step];
  });
  return plane;
}

function describe(place) {
  const at = place.reduce((sum, index, axis) => sum + index * strides[axis], 0);
  const region = voxels.regions[at];
  const names = [volume.regionNames[region % volume.fluid], volume.classNames[voxels.classes[at]]];
  return [...names, region >= volume.fluid && "effusion"].filter(Boolean).join(", ");
}
