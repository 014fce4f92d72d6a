// What workbench/python/views/profile sends.

import type { Blocks } from "../../charts/marks";

export interface Page extends Blocks {
  pages: Record<string, string>;
  /** The branch that was measured, if it is not the current one. */
  stale: string | null;
  problem: string;
  /** The error that ended the latest measurement. */
  failure: string;
  hasProfile: boolean;
  isRunning: boolean;
  activity?: string;
  threads: [chosen: number, most: number];
  variables: string[];
}
