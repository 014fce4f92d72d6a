// The content of a tab: a compilation's views, or the reason why they cannot be shown.

import { Widget } from "@lumino/widgets";

import { element, messageOf, notice } from "./dom";
import type { Link } from "./link";
import { mount } from "./mount";

export class Tab extends Widget {
  /** The view that comes first, in a tab that shows them all. */
  leadingView = "diff";
  private session = "";
  private shown: { el: HTMLElement; unmount?: () => void } | null = null;

  /** `whenGone` makes the notice for a compilation that the kernel does not have. */
  constructor(
    readonly link: Link,
    readonly view: string | undefined,
    private readonly whenGone: () => HTMLElement,
  ) {
    super();
    this.addClass("tgl-tab");
    this.node.tabIndex = -1;
    link.changed.connect(this.follow);
  }

  get compilation(): string {
    return this.session;
  }

  showCompilation(id: string): void {
    if (id !== this.session) this.takeDown();
    this.session = id;
    this.follow();
  }

  showNotice(content: HTMLElement): void {
    this.session = "";
    this.takeDown();
    this.node.replaceChildren(content);
  }

  override dispose(): void {
    this.link.changed.disconnect(this.follow);
    this.takeDown();
    super.dispose();
  }

  protected override onCloseRequest(): void {
    this.dispose();
  }

  protected override onActivateRequest(): void {
    if (!this.node.contains(document.activeElement)) this.node.focus();
  }

  private readonly follow = (): void => {
    if (!this.session) return;
    if (!this.link.find(this.session)) {
      this.takeDown();
      this.node.replaceChildren(this.link.isWaiting ? waiting() : this.whenGone());
    } else if (!this.shown) {
      void this.putUp();
    }
  };

  private async putUp(): Promise<void> {
    const shown: NonNullable<typeof this.shown> = { el: element("div", "tgl-mount", waiting()) };
    this.shown = shown;
    this.node.replaceChildren(shown.el);
    try {
      shown.unmount = await mount(shown.el, this.link, this.session, await this.viewNames());
      if (this.shown !== shown) shown.unmount();
    } catch (error) {
      shown.el.replaceChildren(notice("This view cannot be shown", messageOf(error)));
    }
  }

  private async viewNames(): Promise<string[]> {
    if (this.view) return [this.view];
    const all = await this.link.views();
    return [...new Set([this.leadingView, ...all.map(({ name }) => name)])];
  }

  private takeDown(): void {
    this.shown?.unmount?.();
    this.shown = null;
  }
}

function waiting(): HTMLElement {
  return notice("Waiting for the kernel…", element("progress", ""));
}
