// A picture of each buffer, and a player that moves through the kernel's run.

import { button, chooser, element, messageOf } from "../../dom";
import type { Host } from "../../host";
import type { Moment, Picture, Question, Scheduled } from "./answers";
import { oneAtATime } from "../../pacing";

const SIDE = 112; // of the box that a picture fits in
const FRAME_MILLISECONDS = 60;
const FRAMES_IN_A_RUN = 250;
const SPEEDS = { "1": "Slow", "16": "Medium", "256": "Fast", run: "Whole run" };

export class Accesses {
  readonly el: HTMLElement;
  private readonly figures = element("div", "tg-play-figures");
  private readonly scrubber = element("input", "tg-play-scrubber");
  private readonly position = element("code", "");
  private readonly legend = element("span", "tg-play-legend");
  private readonly play = button("Play", "Play the accesses in order", () => this.toggle());
  private readonly speed = chooser("Speed", () => undefined);
  private readonly ask = oneAtATime(() => this.fetch());
  private overlays: [Picture, HTMLCanvasElement][] = [];
  private question: Question | null = null;
  private length = 0;
  private wanted = { time: 0, way: 1 };
  private shown: Moment | null = null;
  private timer: number | undefined;

  constructor(
    private readonly host: Host,
    private readonly onStore: (store: number | null) => void,
  ) {
    Object.assign(this.scrubber, { type: "range", ariaLabel: "Position in the run" });
    this.scrubber.oninput = () => {
      const time = this.scrubber.valueAsNumber;
      const isOneStep = time === (this.shown?.time ?? 0) + 1; // which must pass all of a vector
      this.go(isOneStep ? (this.shown?.next ?? time) : time, time < this.wanted.time ? -1 : 1);
    };
    this.speed.append(...Object.entries(SPEEDS).map(([value, label]) => new Option(label, value)));
    this.speed.value = "16";
    const title = element("span", "tg-play-title", "Accesses");
    const player = element("div", "tg-play-row", title, this.play, this.speed, this.scrubber);
    const footer = element("div", "tg-play-footer", this.position, this.legend);
    this.el = element("section", "tg-play-accesses", player, this.figures, footer);
  }

  show(question: Question, { buffers, length, problem }: Scheduled): void {
    const share = this.length ? this.wanted.time / this.length : 0;
    [this.question, this.length, this.shown] = [length ? question : null, length, null];
    this.overlays = buffers.map((picture) => [picture, element("canvas", "")]);
    this.figures.replaceChildren(...this.overlays.map((each) => figure(...each)));
    if (!buffers.length)
      this.figures.append(element("p", "tg-muted", problem || "It touches no array."));
    this.scrubber.max = String(Math.max(length - 1, 0));
    this.scrubber.disabled = this.play.disabled = !length;
    this.position.textContent = "";
    this.go(Math.round(share * length), 1);
  }

  rewind(): void {
    this.pause();
    this.wanted = { time: 0, way: 1 };
  }

  pause(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.play.textContent = "Play";
  }

  private toggle(): void {
    if (this.timer !== undefined) {
      this.pause();
      return;
    }
    if ((this.shown?.next ?? 0) >= this.length) this.go(0, 1);
    this.play.textContent = "Pause";
    this.timer = window.setInterval(() => this.advance(), FRAME_MILLISECONDS);
  }

  private advance(): void {
    if (!this.el.offsetParent) {
      this.pause();
      return;
    } // its tab is hidden
    if (this.shown?.time !== this.wanted.time) return; // the last frame is on its way
    if (this.shown.next >= this.length) {
      this.pause();
      return;
    }
    const stride = +this.speed.value || Math.ceil(this.length / FRAMES_IN_A_RUN);
    this.go(Math.max(this.shown.next, this.shown.time + stride), 1);
  }

  private go(time: number, way: number): void {
    this.wanted = { time, way };
    this.ask();
  }

  private async fetch(): Promise<void> {
    const { question, wanted } = this;
    if (!question) return;
    try {
      const moment = await this.host.ask<Moment>("moment", { ...question, ...wanted });
      if (question !== this.question) return;
      if (wanted === this.wanted) {
        if (moment.time === this.shown?.time && wanted.time > moment.time) this.pause(); // the end
        this.wanted = { ...wanted, time: (this.scrubber.valueAsNumber = moment.time) };
      }
      this.draw(moment);
    } catch (error) {
      this.pause();
      this.position.textContent = messageOf(error);
    }
  }

  private draw(moment: Moment): void {
    this.shown = moment;
    this.position.textContent = this.scrubber.ariaValueText = moment.counters.join(", ");
    const key = (kind: string, text: string) => element("span", "", element("i", kind), text);
    this.legend.replaceChildren(
      key("tg-play-ramp", "first touched early to late"),
      key("tg-play-trail", `last ${moment.trail.toLocaleString("en")} stores`),
      key("tg-play-now", "now"),
    );
    this.overlays.forEach(([picture, canvas], index) => mark(canvas, picture, moment.marks[index]));
    this.onStore(moment.store);
  }
}

function figure(picture: Picture, canvas: HTMLCanvasElement): HTMLElement {
  const cell = Math.min(SIDE / Math.max(picture.rows, picture.columns), 16);
  const side = (cells: number) => Math.round(Math.max(cells * cell, Math.min(cells * 6, 36)));
  const image = element("img", "");
  image.src = picture.image;
  image.alt = `The order in which ${picture.name} is first touched`;
  [image.width, image.height] = [side(picture.columns), side(picture.rows)];
  [canvas.width, canvas.height] = [image.width * 2, image.height * 2];
  const name = element("div", "", element("b", "", picture.name), ` ${picture.shape.join("×")}`);
  const caption = element("figcaption", "", name, element("div", "tg-muted", picture.stride));
  caption.title = `${name.textContent}, ${picture.stride}`;
  return element("figure", "", caption, element("div", "tg-play-picture", image, canvas));
}

/** The trail is filled, and the elements of this very store are ringed. */
function mark(canvas: HTMLCanvasElement, picture: Picture, cells?: Moment["marks"][number]): void {
  const context = canvas.getContext("2d");
  if (!context || !cells) return;
  const [width, height] = [canvas.width / picture.columns, canvas.height / picture.rows];
  const fill = (cell: number, colour: string, margin: number) => {
    const [x, y] = [(cell % picture.columns) * width, Math.floor(cell / picture.columns) * height];
    context.fillStyle = colour;
    context.fillRect(x - margin, y - margin, width + 2 * margin, height + 2 * margin);
  };
  const { color: ring, caretColor: trail } = getComputedStyle(canvas);
  context.clearRect(0, 0, canvas.width, canvas.height);
  for (const cell of cells.trail) fill(cell, trail, width < 3 ? 1 : 0.5);
  // Fading the trail as a whole keeps it even where its cells overlap.
  context.globalCompositeOperation = "destination-out";
  context.fillStyle = "rgb(0 0 0 / 40%)";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.globalCompositeOperation = "source-over";
  for (const cell of cells.now) fill(cell, ring, 5);
  for (const cell of cells.now) fill(cell, trail, 1);
}
