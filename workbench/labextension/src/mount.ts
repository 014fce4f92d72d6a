// Shows the workbench in a tab. Its code comes from the kernel, so the two always match.

import type { Link } from "./link";

interface Transport {
  send(message: object): void;
  listen(receive: (message: unknown) => void): () => void;
}

/** What workbench/ui/src/frame.ts exports. */
interface Frame {
  mountWorkbench(el: HTMLElement, transport: Transport, options: object): () => void;
}

const frames = new Map<string, Promise<Frame>>();

/** Show some views of a compilation. Returns a way to take them down. */
export async function mount(el: HTMLElement, link: Link, id: string, views: string[]) {
  const frame = await load(await link.call<string>("asset", { name: "frame.js" }));
  const transport: Transport = {
    // This fails only if the compilation has gone, and then the tab says so.
    send: (message) => void link.call("relay", { id, message }).catch(() => null),
    listen(receive) {
      const pass = (_: Link, relayed: { session: string; message: unknown }) => {
        if (relayed.session === id) receive(relayed.message);
      };
      link.relayed.connect(pass);
      return () => link.relayed.disconnect(pass);
    },
  };
  el.replaceChildren();
  return frame.mountWorkbench(el, transport, { fill: true, views });
}

function load(code: string): Promise<Frame> {
  let frame = frames.get(code);
  if (!frame) {
    const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
    frame = import(/* webpackIgnore: true */ url) as Promise<Frame>;
    frames.set(code, frame);
  }
  return frame;
}
