// The workbench in a cell. The other half is workbench/python/widgets/explorer.py.

import type { RenderProps } from "@anywidget/types";

import { type Options, type Transport, mountWorkbench } from "./frame";
import { type Kernel, sideChannel } from "./side-channel";

function render({ model, el }: RenderProps<{ _options: Options }>): () => void {
  const manager = model.widget_manager as { kernel?: Kernel | null } | undefined;
  const transport: Transport = {
    askAside: sideChannel(manager?.kernel),
    send: (message) => model.send(message),
    listen(receive) {
      model.on("msg:custom", receive);
      return () => model.off("msg:custom", receive);
    },
  };
  return mountWorkbench(el, transport, model.get("_options"));
}

export default { render };
