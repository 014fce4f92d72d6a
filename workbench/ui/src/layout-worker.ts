// Graphviz, in a Web Worker. It is bundled on its own, and layout.ts starts it.
import { instance } from "@viz-js/viz";

export type Reply = { svg: string } | { error: string };

const graphviz = instance();

self.onmessage = async ({ data: dot }: MessageEvent<string>) => {
  let reply: Reply;
  try {
    reply = { svg: (await graphviz).renderString(dot, { format: "svg_inline" }) };
  } catch (error) {
    reply = { error: error instanceof Error ? error.message : String(error) };
  }
  self.postMessage(reply);
};
