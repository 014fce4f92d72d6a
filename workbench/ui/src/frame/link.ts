// The browser's half of the protocol in workbench/python/widgets/connection.py.

import type { BranchSummary, State } from "../host";
import type { AskAside } from "../side-channel";
import { Store } from "./store";

export interface ViewInfo {
  name: string;
  title: string;
  /** The asset that draws it. */
  script: string;
  needsKernel: boolean;
}

export interface Opening {
  session: string;
  state: State;
  branches: BranchSummary[];
  views: ViewInfo[];
  assets: Record<string, string>;
  answers: [view: string, request: string, params: object, result: unknown][];
}

export interface Transport {
  send(message: object): void;
  /** Returns a function that stops listening. */
  listen(receive: (message: unknown) => void): () => void;
  askAside?: AskAside;
}

interface Reply {
  type: "reply";
  id: string;
  result?: unknown;
  error?: string;
  keep?: boolean;
}

type Message =
  | Reply
  | { type: "opening"; opening: Opening }
  | { type: "state"; state: State; client?: string }
  | { type: "branches"; branches: BranchSummary[] };

const KEPT_ANSWERS = 400;

export class Link {
  readonly store = new Store((change) => this.sendUpdate(change));
  readonly isOffline: boolean;
  /** Settles when the first opening is here. */
  readonly opened: Promise<Opening>;
  readonly close: () => void;

  // One widget may be shown in several places, which all hear the same messages.
  private readonly client = Math.random().toString(36).slice(2);
  private readonly waiting = new Map<string, (reply: Reply) => void>();
  private readonly answers = new Map<string, unknown>();
  private readonly coming = new Map<string, Promise<unknown>>();
  private readonly assets = new Map<string, Promise<string>>();
  private sent = 0;
  private unconfirmed = 0;
  private open!: (opening: Opening) => void;

  constructor(
    private readonly transport: Transport | null,
    opening?: Opening,
  ) {
    this.isOffline = transport === null;
    this.opened = new Promise((resolve) => (this.open = resolve));
    if (opening) this.adopt(opening);
    this.close = transport?.listen((message) => this.receive(message as Message)) ?? (() => null);
    transport?.send({ type: "hello" });
  }

  prefetch(view: string, request: string, params: object): void {
    const key = keyOf(view, request, params);
    if (this.answers.has(key) || this.coming.has(key)) return;
    const arrived = () => this.coming.delete(key);
    this.coming.set(key, this.ask(view, request, params).then(arrived, arrived));
  }

  async ask<T>(view: string, request: string, params: object): Promise<T> {
    const key = keyOf(view, request, params);
    if (this.coming.has(key)) await this.coming.get(key);
    if (this.answers.has(key)) return this.answers.get(key) as T;
    const { branches } = this.store;
    const { result, keep } = await this.request({ type: "ask", view, request, params });
    if (keep && branches === this.store.branches) {
      const [oldest] = this.answers.keys();
      if (oldest && this.answers.size >= KEPT_ANSWERS) this.answers.delete(oldest);
      this.answers.set(key, result);
    }
    return result as T;
  }

  async askAtOnce<T>(view: string, request: string, params: object): Promise<T> {
    const message = { type: "ask", session: (await this.opened).session, view, request, params };
    const reply = (await this.transport?.askAside?.(message)) as Reply | undefined;
    if (reply?.error !== undefined) throw new Error(reply.error);
    return reply ? (reply.result as T) : this.ask(view, request, params);
  }

  asset(name: string): Promise<string> {
    let asset = this.assets.get(name);
    if (!asset) {
      asset = this.request({ type: "asset", name }).then(({ result }) => result as string);
      this.assets.set(name, asset);
      asset.catch(() => this.assets.delete(name));
    }
    return asset;
  }

  private async request(message: object): Promise<Reply> {
    if (!this.transport) throw new Error("This file does not hold that. It needs a kernel.");
    const id = `${this.client}-${String(this.sent++)}`;
    const replied = new Promise<Reply>((resolve) => this.waiting.set(id, resolve));
    this.transport.send({ ...message, id });
    const reply = await replied;
    if (reply.error !== undefined) throw new Error(reply.error);
    return reply;
  }

  private sendUpdate(change: Partial<State>): void {
    this.unconfirmed += 1;
    this.transport?.send({ type: "update", client: this.client, change });
  }

  private receive(message: Message): void {
    if (message.type === "opening") this.adopt(message.opening);
    else if (message.type === "branches") this.setBranches(message.branches);
    else if (message.type === "state") {
      if (message.client === this.client) this.unconfirmed -= 1;
      this.setState(message.state);
    } else {
      this.waiting.get(message.id)?.(message);
      this.waiting.delete(message.id);
    }
  }

  private adopt(opening: Opening): void {
    const { state, branches, assets, answers } = opening;
    this.setBranches(branches);
    this.setState(state);
    for (const [name, text] of Object.entries(assets)) this.assets.set(name, Promise.resolve(text));
    for (const [view, request, params, result] of answers) {
      this.answers.set(keyOf(view, request, params), result);
    }
    this.open(opening);
  }

  /** While our own changes are on their way, what the kernel says is already out of date. */
  private setState(state: State): void {
    if (this.unconfirmed === 0) this.store.set(state);
  }

  private setBranches(branches: BranchSummary[]): void {
    if (JSON.stringify(branches) === JSON.stringify(this.store.branches)) return;
    this.answers.clear();
    this.store.setBranches(branches);
  }
}

function keyOf(view: string, request: string, params: object): string {
  return JSON.stringify([view, request, params], (_, value: unknown) => {
    if (!value || typeof value !== "object" || Array.isArray(value)) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}
