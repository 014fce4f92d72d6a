// The JupyterLab extension: puts the panel, the tabs, the documents and the commands in place.

import {
  ILabShell,
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { ICommandPalette, WidgetTracker } from "@jupyterlab/apputils";
import { IEditorServices } from "@jupyterlab/codeeditor";
import { ILauncher } from "@jupyterlab/launcher";
import { INotebookTracker } from "@jupyterlab/notebook";

import { addCommands, Command, panelActions } from "./commands";
import { Dock, type Place } from "./dock";
import { FACTORY, type ModelDocument, ModelFactory, registerFileTypes } from "./documents";
import { Link } from "./link";
import { renderViews } from "./output";
import { SidePanel } from "./panel";

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  editors: IEditorServices,
  shell: ILabShell | null,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
  launcher: ILauncher | null,
): void {
  const dock = new Dock(app.shell);
  const actions = panelActions(app, dock);
  const panel = new SidePanel(actions);
  const models = new WidgetTracker<ModelDocument>({ namespace: "tensorglass-models" });
  const followActive = () => {
    const link = dock.linkOf(app.shell.currentWidget) ?? dock.linkOf(notebooks.currentWidget);
    panel.follow(link ?? null);
  };

  notebooks.widgetAdded.connect((_, notebook) => {
    dock.addOwner(notebook, new Link(notebook.sessionContext));
    renderViews(notebook.content.rendermime, notebook.sessionContext);
    followActive(); // A notebook may become the active one before it is announced.
  });

  const factory = new ModelFactory(app.serviceManager, editors);
  registerFileTypes(app.docRegistry);
  app.docRegistry.addWidgetFactory(factory);
  factory.widgetCreated.connect((_, model) => {
    dock.addOwner(model, model.content.link);
    model.context.pathChanged.connect(() => void models.save(model));
    void models.add(model);
  });

  addCommands(app, dock, panel, palette);
  launcher?.add({ command: Command.example, category: "Other", args: { isLauncher: true } });
  if (!shell) return; // Jupyter Notebook has no room for tabs.

  shell.add(panel, "left", { rank: 350 });
  shell.currentChanged.connect(followActive);
  notebooks.currentChanged.connect(followActive);

  // An inline explorer shows its Dock button when it sees this mark.
  document.body.dataset.tensorglassLab = "true";
  document.addEventListener("tensorglass:dock", (event) => {
    const { session, view } = (event as CustomEvent<{ session: string; view?: string }>).detail;
    const holder = dock.findLink((owner) => owner.node.contains(event.target as Node));
    const link = holder ?? dock.linkOf(notebooks.currentWidget);
    if (link) actions.dock(link, session, view);
  });

  if (!restorer) return;
  restorer.add(panel, panel.id);
  const modelsRestored = restorer.restore(models, {
    command: "docmanager:open",
    args: (model) => ({ path: model.context.path, factory: FACTORY }),
    name: (model) => model.context.path,
    when: app.serviceManager.ready,
  });
  app.commands.addCommand(Command.restore, { execute: (place) => dock.restore(place as Place) });
  void restorer.restore(dock.tracker, {
    command: Command.restore,
    args: (tab) => dock.placeOf(tab),
    name: (tab) => tab.id,
    when: [notebooks.restored, modelsRestored],
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "tensorglass:plugin",
  description: "Follows compilations, and shows models in the Tensorglass workbench.",
  autoStart: true,
  requires: [INotebookTracker, IEditorServices],
  optional: [ILabShell, ILayoutRestorer, ICommandPalette, ILauncher],
  activate,
};

export default plugin;
