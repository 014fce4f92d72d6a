// The page's half of the line to a kernel. See workbench/python/extension/link.py.

import type { ISessionContext } from "@jupyterlab/apputils";
import { type Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

const COMM_ID = "tensorglass";

// This leaves no name behind, and does not import Tensorglass into a kernel that has not.
const GREETING = `exec("""
import sys
if "ipykernel" in sys.modules:
    sys.tensorglass_panel = True
    if "tensorglass" in sys.modules:
        from tensorglass.workbench.extension.link import connect
        connect()
""", {})`;

export interface Compilation {
  id: string;
  title: string;
  cell: number | null;
  target: string;
  steps: { name: string; seconds: number }[];
  /** The step that its views show, unless they are on another branch. */
  step: number | null;
  branches: number;
  isRunning: boolean;
  failure: { name: string; message: string } | null;
}

export interface ViewInfo {
  name: string;
  title: string;
}

type Message =
  | { type: "list"; compilations: Compilation[] }
  | { type: "tab"; session: string; message: unknown }
  | { type: "reply"; result?: unknown; error?: string };

export class Link {
  readonly changed = new Signal<this, void>(this);
  /** What the kernel says to the tabs of one compilation. */
  readonly relayed = new Signal<this, { session: string; message: unknown }>(this);
  /** The newest comes first. */
  compilations: Compilation[] = [];
  /** True until the kernel has answered the greeting, which waits behind a running cell. */
  isWaiting = true;
  private knownViews: Promise<ViewInfo[]> | null = null;

  constructor(readonly context: ISessionContext) {
    context.iopubMessage.connect((_, message) => this.receive(message));
    context.kernelChanged.connect(() => {
      this.forget();
      this.greet();
    });
    // A restart ends with a new connection, which is made before any cell can be sent.
    context.connectionStatusChanged.connect((_, status) => {
      if (status === "connected") this.greet();
    });
    context.statusChanged.connect((_, status) => {
      if (["starting", "restarting", "autorestarting", "dead"].includes(status)) this.forget();
      if (status === "starting") this.greet(); // Another page may have restarted the kernel.
    });
    context.disposed.connect(() => this.forget());
    void context.ready.then(() => {
      if (!this.kernel) this.forget();
    });
  }

  get kernel(): Kernel.IKernelConnection | null {
    const kernel = this.context.session?.kernel;
    return kernel && !kernel.isDisposed && kernel.status !== "dead" ? kernel : null;
  }

  find(id: string): Compilation | undefined {
    return this.compilations.find((each) => each.id === id);
  }

  views(): Promise<ViewInfo[]> {
    if (!this.knownViews) {
      this.knownViews = this.call<ViewInfo[]>("views");
      this.knownViews.catch(() => (this.knownViews = null));
    }
    return this.knownViews;
  }

  /** Call a method of the kernel's Link. `onProgress` hears the progress lines that it displays. */
  async call<T>(method: string, params = {}, onProgress?: (line: string) => void): Promise<T> {
    const { kernel } = this;
    if (!kernel) throw new Error("The kernel has stopped.");
    const request = KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
      msgType: "comm_msg",
      channel: "shell",
      session: kernel.clientId,
      content: { comm_id: COMM_ID, data: { method, params } },
    });
    let reply: { result?: unknown; error?: string } = { error: "The kernel did not answer." };
    const future = kernel.sendShellMessage(request);
    future.onIOPub = (message) => {
      const ours = unwrap(message);
      if (ours?.type === "reply") reply = ours;
      if (KernelMessage.isUpdateDisplayDataMsg(message)) {
        onProgress?.(message.content.data["text/plain"] as string);
      }
    };
    await future.done.catch(() => (reply = { error: "The kernel stopped before it answered." }));
    if (reply.error !== undefined) throw new Error(reply.error);
    return reply.result as T;
  }

  /** Run fixed code without a trace in the history. Data goes through `call`, never through here. */
  async execute(code: string): Promise<KernelMessage.IExecuteReplyMsg["content"]> {
    if (!this.kernel) throw new Error("The kernel has stopped.");
    const request = { code, silent: true, store_history: false, stop_on_error: false };
    return (await this.kernel.requestExecute(request).done).content;
  }

  private greet(): void {
    const spec = this.context.specsManager.specs?.kernelspecs[this.kernel?.name ?? ""];
    if (spec?.language.toLowerCase() !== "python") {
      if (spec) this.isWaiting = false;
      return;
    }
    this.execute(GREETING).then(
      ({ status }) => {
        // The kernel abandons whatever was queued behind a cell that fails.
        if (status !== "ok" && status !== "error") this.greet();
        else this.isWaiting = false;
        this.changed.emit();
      },
      () => null, // The kernel has gone, and the next one will be greeted in its turn.
    );
  }

  private forget(): void {
    this.isWaiting &&= this.kernel !== null;
    this.compilations = [];
    this.changed.emit();
  }

  private receive(message: KernelMessage.IMessage): void {
    const ours = unwrap(message);
    if (ours?.type === "tab") this.relayed.emit(ours);
    if (ours?.type === "list") {
      this.compilations = ours.compilations;
      this.isWaiting = false;
      this.changed.emit();
    }
  }
}

function unwrap(message: KernelMessage.IMessage): Message | null {
  const isOurs = KernelMessage.isCommMsgMsg(message) && message.content.comm_id === COMM_ID;
  return isOurs ? (message.content.data as unknown as Message) : null;
}
