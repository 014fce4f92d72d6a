// What the palette, the launcher and the panel can do.

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { type ICommandPalette, InputDialog, Notification } from "@jupyterlab/apputils";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";

import type { Dock } from "./dock";
import { icon, messageOf } from "./dom";
import type { Link, ViewInfo } from "./link";
import type { Actions, SidePanel } from "./panel";

export const Command = {
  panel: "tensorglass:show-panel",
  example: "tensorglass:open-example",
  workbench: "tensorglass:open-workbench",
  view: "tensorglass:open-view",
  drop: "tensorglass:drop-all",
  restore: "tensorglass:restore-tab",
};

const EXAMPLE = `import tensorglass as tg

tg.explore(tg.examples.stroke_classifier())`;

export function panelActions(app: JupyterFrontEnd, dock: Dock): Actions {
  async function open(link: Link, id: string, view?: string): Promise<void> {
    if (!link.find(id)) await link.call("keep", { id });
    const views = view ? await link.views() : [];
    dock.open(link, id, view, views.find(({ name }) => name === view)?.title);
  }
  return {
    dock: (link, id, view) => report(open(link, id, view)),
    goTo(link, id, step) {
      report(link.call("go_to", { id, step }));
      if (!dock.isShown(link, id)) report(open(link, id, "diff"));
    },
    drop: (link, id) => report(link.call("drop", { id })),
    openExample: () => report(app.commands.execute(Command.example)),
  };
}

export function addCommands(
  app: JupyterFrontEnd,
  dock: Dock,
  panel: SidePanel,
  palette: ICommandPalette | null,
): void {
  const { commands, shell } = app;
  const actions = panelActions(app, dock);

  /** A command for the compilation that is unfolded in the panel, or else the newest. */
  function addForCurrent(id: string, label: string, act: (link: Link, id: string) => unknown) {
    commands.addCommand(id, {
      label,
      isEnabled: () => panel.current !== null,
      execute: () => panel.current && act(panel.current.link, panel.current.id),
    });
    palette?.addItem({ command: id, category: "Tensorglass" });
  }

  addForCurrent(Command.workbench, "Open the Workbench in a Tab", (link, id) => {
    actions.dock(link, id);
  });
  addForCurrent(Command.view, "Open a View in a Tab…", async (link, id) => {
    const view = await choose(await link.views());
    if (view) actions.dock(link, id, view.name);
  });
  addForCurrent(Command.drop, "Drop All Compilations", (link) => {
    for (const { id } of link.compilations) actions.drop(link, id);
  });

  commands.addCommand(Command.panel, {
    label: "Show Compilations",
    execute: () => shell.activateById(panel.id),
  });
  commands.addCommand(Command.example, {
    label: ({ isLauncher }) => (isLauncher ? "Tensorglass" : "Open the Example"),
    caption: "Explore how a small convolutional network is compiled, in a new notebook",
    icon: ({ isLauncher }) => (isLauncher ? icon : undefined),
    async execute({ cwd }) {
      const options = { cwd, kernelName: "python3" };
      const notebook = (await commands.execute("notebook:create-new", options)) as NotebookPanel;
      void runExample(notebook);
      shell.activateById(panel.id);
      return notebook; // The launcher gives its place to the widget that a command returns.
    },
  });
  for (const command of [Command.panel, Command.example]) {
    palette?.addItem({ command, category: "Tensorglass" });
  }
}

async function runExample({ context, content, sessionContext }: NotebookPanel): Promise<void> {
  await context.ready;
  await sessionContext.ready;
  content.activeCell?.model.sharedModel.setSource(EXAMPLE);
  await NotebookActions.run(content, sessionContext);
}

async function choose(views: ViewInfo[]): Promise<ViewInfo | undefined> {
  const items = views.map(({ title }) => title);
  const { value } = await InputDialog.getItem({ title: "Open a view", items, okLabel: "Open" });
  return views.find(({ title }) => title === value);
}

function report(work: Promise<unknown>): void {
  work.catch((error: unknown) => Notification.error(messageOf(error), { autoClose: 8000 }));
}
