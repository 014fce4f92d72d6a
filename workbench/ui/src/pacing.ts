/**
 * Runs `work` one at a time. However often it is asked for meanwhile, it runs just once more.
 * `start` sets each series of runs going, and so gets its failure.
 */
export function oneAtATime(
  work: () => Promise<void>,
  start: (run: () => Promise<void>) => void = (run) => void run(),
): () => void {
  let isRunning = false;
  let isWanted = false;
  const run = async () => {
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
  return () => {
    isWanted = true;
    if (!isRunning) start(run);
  };
}
