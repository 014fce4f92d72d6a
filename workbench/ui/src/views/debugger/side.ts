// The panels beside the code, and what the user has chosen to look at in them.

import { checkbox, count, element, newestOnly } from "../../dom";
import type { Host } from "../../host";
import type { Stop, Tensor } from "./answers";
import { drawTensor } from "./inspector";
import { allocatorTable, panel, redraw, registerRows, stackRows } from "./panels";
import "./side.css";

export class Side {
  readonly el = element("div", "tg-debug-side");
  private readonly stack = element("div", "tg-rows tg-debug-stack");
  private readonly registers = element("div", "tg-rows tg-debug-registers");
  private readonly tensor = element("div", "tg-debug-tensor");
  private readonly allocators = element("div", "tg-debug-allocators");
  private readonly overwritten = checkbox("", () => this.drawRegisters());
  private readonly newest = newestOnly();
  private stop: Stop | undefined;
  private chosen: string | null = null;
  private corner: number[] | null = null;

  constructor(
    private readonly host: Host,
    private readonly chooseFrame: (frame: number) => void,
  ) {
    this.el.tabIndex = -1;
    this.el.append(
      panel("Call stack", this.stack),
      panel("Registers", this.registers, this.overwritten.label),
      panel("Tensor", this.tensor),
      panel("Allocators", this.allocators),
    );
  }

  async show(stop: Stop, hasMoved: boolean): Promise<void> {
    this.stop = stop;
    const finding = stop.nan?.tensor ?? (stop.status === "finished" ? firstTensor(stop) : null);
    if (hasMoved && finding) [this.chosen, this.corner] = [finding, null];
    redraw(this.stack, stackRows(stop, this.chooseFrame));
    redraw(this.allocators, allocatorTable(stop.allocators));
    this.drawRegisters();
    if (hasMoved) this.registers.scrollTop = 0;
    await this.drawTensor();
  }

  /** A large model leaves hundreds of overwritten tensors behind, so those are hidden. */
  private drawRegisters(): void {
    const all = this.stop?.registers ?? [];
    const live = all.filter((each) => each.state !== "overwritten" || each.isOperand);
    const { input, label } = this.overwritten;
    label.hidden = live.length === all.length;
    (label.lastChild as Text).data = `Show ${count(all.length - live.length, "overwritten tensor")}`;
    const rows = registerRows(input.checked ? all : live, this.chosen, (name) => {
      [this.chosen, this.corner] = [name, null];
      // Not redrawn: the frame has yet to see this click, and to select the row.
      for (const row of this.registers.querySelectorAll("button")) {
        row.ariaPressed = String(row.dataset.key === name);
      }
      this.host.attempt(() => this.drawTensor());
    });
    redraw(this.registers, rows);
  }

  private async drawTensor(): Promise<void> {
    const { chosen: name, corner, stop } = this;
    const params = { branch: this.host.state.branch, name, frame: stop?.frame, corner };
    const asked = name ? this.host.ask<Tensor | null>("tensor", params) : Promise.resolve(null);
    const drawn = drawTensor(await this.newest(asked), (moved) => {
      this.corner = moved;
      this.host.attempt(() => this.drawTensor());
    });
    redraw(this.tensor, drawn);
  }
}

function firstTensor({ registers }: Stop): string | undefined {
  return registers.find((each) => each.state)?.name;
}
