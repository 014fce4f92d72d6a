// ONNX models and IR text as documents. Each has a kernel of its own, which reads the file.

import { Notification } from "@jupyterlab/apputils";
import { CodeEditor, type IEditorServices } from "@jupyterlab/codeeditor";
import { PathExt } from "@jupyterlab/coreutils";
import {
  ABCWidgetFactory,
  DocumentModel,
  type DocumentRegistry,
  DocumentWidget,
} from "@jupyterlab/docregistry";
import type { Contents, ServiceManager } from "@jupyterlab/services";
import { refreshIcon, ToolbarButton } from "@jupyterlab/ui-components";

import { button, element, icon, messageOf, notice } from "./dom";
import { Link } from "./link";
import { Tab } from "./tab";

export const FACTORY = "Tensorglass";
const MODEL = "tensorglass-path";

// Looking at a model must not run Python files that happen to lie beside it.
const IMPORT = `exec("""
import os, sys
sys.path[:] = [folder for folder in sys.path if folder not in ("", os.getcwd())]
import tensorglass
""", {})`;

interface Problem {
  message: string;
  text: string;
  line: number;
}

export function registerFileTypes(registry: DocumentRegistry): void {
  registry.addFileType({
    name: "onnx",
    displayName: "ONNX model",
    extensions: [".onnx"],
    mimeTypes: ["application/octet-stream"],
    fileFormat: "base64",
    icon,
  });
  registry.addFileType({
    name: "tgir",
    displayName: "Tensorglass IR",
    extensions: [".tgir"],
    mimeTypes: ["text/x-python"],
    icon,
  });
  registry.addModelFactory(pathOnly);
}

/** A model with no content: with no format, JupyterLab never fetches the file. */
const pathOnly: DocumentRegistry.IModelFactory<DocumentModel> = {
  name: MODEL,
  contentType: "file",
  fileFormat: null,
  isDisposed: false,
  dispose: () => null,
  preferredLanguage: () => "python",
  createNew() {
    const model = new DocumentModel({ languagePreference: "python" });
    model.readOnly = true;
    return model;
  },
};

/** JupyterLab would save this document as an empty file, and copy the model into a checkpoint. */
function forbidWriting(context: DocumentRegistry.Context): void {
  context.save = () => Promise.resolve();
  context.listCheckpoints = () => Promise.resolve([]);
  context.createCheckpoint = () => Promise.resolve({ id: "", last_modified: "" });
  context.saveAs = () => {
    Notification.info("Use Duplicate in the file browser to copy a model.", { autoClose: 5000 });
    return Promise.resolve(false);
  };
}

export class ModelFactory extends ABCWidgetFactory<ModelDocument> {
  /** Files that were closed while their kernel was starting, which JupyterLab would leave running. */
  private readonly abandoned = new Set<string>();

  constructor(
    private readonly services: ServiceManager.IManager,
    private readonly editors: IEditorServices,
  ) {
    super({
      name: FACTORY,
      modelName: MODEL,
      fileTypes: ["onnx", "tgir"],
      defaultFor: ["onnx", "tgir"],
      readOnly: true,
      canStartKernel: true,
      preferKernel: true,
      autoStartDefault: true,
      shutdownOnClose: true,
    });
    services.sessions.runningChanged.connect((sessions, running) => {
      for (const { id, path } of running) {
        if (this.abandoned.delete(path)) void sessions.shutdown(id);
      }
    });
  }

  protected createNewWidget(context: DocumentRegistry.Context): ModelDocument {
    forbidWriting(context);
    this.abandoned.delete(context.path);
    context.sessionContext.disposed.connect(({ session, path }) => {
      if (!session) this.abandoned.add(path);
    });
    return new ModelDocument(context, this.services.contents, this.editors);
  }
}

export class ModelDocument extends DocumentWidget<Tab> {
  private editor: CodeEditor.IEditor | null = null;
  private attempts = 0;

  constructor(
    context: DocumentRegistry.Context,
    private readonly contents: Contents.IManager,
    private readonly editors: IEditorServices,
  ) {
    const whenGone = () => notice("The kernel no longer holds this model", this.againButton());
    super({ context, content: new Tab(new Link(context.sessionContext), undefined, whenGone) });
    this.content.leadingView = "graph";
    this.title.icon = icon;
    context.sessionContext.kernelPreference = {
      ...context.sessionContext.kernelPreference,
      name: "python3",
    };
    const reload = new ToolbarButton({
      label: "Reload",
      icon: refreshIcon,
      tooltip: "Stop what is running, and read the file again in a new kernel",
      onClick: () => this.reload(),
    });
    this.toolbar.addItem("reload", reload);
    contents.fileChanged.connect(this.openIfSaved);
    void this.open(context.sessionContext.ready);
  }

  override dispose(): void {
    this.contents.fileChanged.disconnect(this.openIfSaved);
    this.attempts += 1;
    this.editor?.dispose();
    super.dispose();
  }

  private readonly openIfSaved = (_: unknown, change: Contents.IChangedArgs): void => {
    if (change.type === "save" && change.newValue?.path === this.context.path) void this.open();
  };

  /** A new kernel starts in the folder where the file is now, even if it has been moved. */
  private reload(): void {
    const { sessionContext } = this.context;
    const name = sessionContext.session?.kernel?.name ?? sessionContext.kernelPreference.name;
    void this.open(sessionContext.changeKernel({ name }));
  }

  private async open(kernelStarted?: Promise<unknown>): Promise<void> {
    const attempt = ++this.attempts;
    const { link } = this.content;
    const name = PathExt.basename(this.context.localPath);
    const status = element("p", "", "Starting a kernel");
    this.editor?.dispose();
    this.content.showNotice(notice(`Opening ${name}`, element("progress", ""), status));
    try {
      await kernelStarted;
      const imported = await link.execute(IMPORT);
      if (imported.status === "error") {
        throw new Error(`The kernel cannot import Tensorglass: ${imported.evalue}`);
      }
      status.textContent = "Reading the file";
      const opened = await link.call<{ session: string } | { problem: Problem }>(
        "open",
        { name },
        (line) => (status.textContent = line),
      );
      if (attempt !== this.attempts) return;
      if ("session" in opened) this.content.showCompilation(opened.session);
      else this.showText(opened.problem);
    } catch (error) {
      if (attempt !== this.attempts) return;
      const reason = element("pre", "tgl-error", messageOf(error));
      this.content.showNotice(notice(`${name} cannot be opened`, reason, this.againButton()));
    }
  }

  private showText({ message, text, line }: Problem): void {
    const banner = element("pre", "tgl-error", message);
    banner.role = "alert";
    const host = element("div", "tgl-text");
    this.content.showNotice(element("div", "tgl-mount", banner, host));
    const model = new CodeEditor.Model({ mimeType: "text/x-python" });
    model.sharedModel.setSource(text);
    const config = {
      readOnly: true,
      lineNumbers: true,
      highlightActiveLine: true,
      lineWrap: false,
    };
    this.editor = this.editors.factoryService.newDocumentEditor({ host, model, config });
    const place = { line: Math.max(line - 1, 0), column: 0 };
    this.editor.setSelection({ start: place, end: place });
    this.editor.revealPosition(place);
  }

  private againButton(): HTMLElement {
    return button("tgl-button", () => this.reload(), "Open it again");
  }
}
