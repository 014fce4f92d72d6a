// A view in a cell's output: the live widget while its kernel has it, and otherwise the static form.
// On its own, the widget manager would say "Error displaying widget: model not found".

import type { ISessionContext } from "@jupyterlab/apputils";
import type { IRenderMime, IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { Panel } from "@lumino/widgets";

const VIEW = "application/vnd.tensorglass.view+json";
const WIDGET = "application/vnd.jupyter.widget-view+json";
const AHEAD_OF_WIDGETS = -20;

export function renderViews(rendermime: IRenderMimeRegistry, context: ISessionContext): void {
  const createRenderer = () => new ViewOutput(rendermime, context);
  // An untrusted notebook passes over this renderer, and shows the sanitised static form.
  rendermime.addFactory({ safe: false, mimeTypes: [VIEW], createRenderer }, AHEAD_OF_WIDGETS);
}

class ViewOutput extends Panel implements IRenderMime.IRenderer {
  private model: IRenderMime.IMimeModel | null = null;
  private shown = { type: "", id: "" };

  constructor(
    private readonly rendermime: IRenderMimeRegistry,
    private readonly context: ISessionContext,
  ) {
    super();
    this.addClass("tgl-output");
    context.statusChanged.connect(this.checkSoon);
    context.kernelChanged.connect(this.checkSoon);
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.model = model;
    // An update that only adds the static form must not disturb the live widget.
    if (this.shown.type !== WIDGET) this.shown.type = "";
    return this.check();
  }

  override dispose(): void {
    this.context.statusChanged.disconnect(this.checkSoon);
    this.context.kernelChanged.disconnect(this.checkSoon);
    super.dispose();
  }

  /** The widget manager hears the same news, and must act on it first. */
  private readonly checkSoon = (): void => {
    setTimeout(() => void this.check());
  };

  /** A widget's id is that of its comm, which the page has exactly while the widget works. */
  private async check(): Promise<void> {
    if (!this.model || this.isDisposed) return;
    const widget = this.model.data[WIDGET] as { model_id?: string } | undefined;
    const id = widget?.model_id ?? "";
    const kernel = this.context.session?.kernel;
    const isLive = kernel?.status !== "dead" && kernel?.hasComm(id);
    const type = isLive && this.rendermime.getFactory(WIDGET) ? WIDGET : "text/html";
    if (type === this.shown.type && id === this.shown.id) return;
    this.shown = { type, id };
    for (const earlier of [...this.widgets]) earlier.dispose();
    const renderer = this.rendermime.createRenderer(type);
    this.addWidget(renderer);
    await renderer.renderModel(this.model);
  }
}
