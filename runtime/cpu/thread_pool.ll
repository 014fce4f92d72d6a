; The thread pool's native half. thread_pool.py owns its memory and its threads.
;
; A loop is cut into units, and each thread gets a share: the same part of the range every time,
; so that it meets data that its own cache still holds. A thread takes units from the front of its
; share, then steals from the back of the others'. The caller works too, as thread 0, so a loop
; finishes even if no worker ever shows up.
;
; A thread reads the job only after it has claimed a unit. The job cannot end until that unit is
; done, so a late worker never sees a job that is half written or already over.

%Line = type [8 x i64]
%Job = type { ptr, ptr, ptr, i64, i64, [3 x i64] }  ; task, closure, context, count, units

; Fields written by different threads lie in different cache lines.
%Pool = type {
  %Line,        ; 0: the number of threads, the caller included
  %Line,        ; 1: 1 while some caller owns the pool
  %Line,        ; 2: the epoch, which counts jobs and is what idle workers watch
  %Line,        ; 3: the units not finished yet
  %Line,        ; 4: non-zero once a task has failed
  %Line,        ; 5: 1 if a worker may be asleep
  %Line,        ; 6: 1 when the workers should return
  %Job,         ; 7
  [2 x %Line],  ; 8: room for a pthread_mutex_t
  [2 x %Line],  ; 9: room for a pthread_cond_t
  [0 x %Line]   ; 10: the shares, each one word: (end << 32) | next
}

declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.x86.sse2.pause()
declare void @llvm.aarch64.isb(i32)
declare void @llvm.donothing()

define i64 @pool_size(i64 %threads) {
  %end = getelementptr %Pool, ptr null, i64 0, i32 10, i64 %threads
  %size = ptrtoint ptr %end to i64
  ret i64 %size
}

; The memory must be zeroed.
define void @pool_init(ptr %pool, i64 %threads) {
  store i64 %threads, ptr %pool
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 9
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

define void @pool_stop(ptr %pool) {
  %stop.at = getelementptr %Pool, ptr %pool, i64 0, i32 6
  store atomic i64 1, ptr %stop.at seq_cst, align 8
  call void @announce(ptr %pool)
  ret void
}

define i32 @parallel_for(ptr %pool, ptr %task, ptr %closure, ptr %context, i64 %count) {
entry:
  %empty = icmp sle i64 %count, 0
  br i1 %empty, label %nothing, label %consider
nothing:
  ret i32 0

consider:
  %threads = load i64, ptr %pool
  %useful = call i64 @llvm.umin.i64(i64 %threads, i64 %count)
  %single = icmp eq i64 %useful, 1
  br i1 %single, label %alone, label %acquire
acquire:
  ; If another caller has the workers, waiting for them would be no faster than working alone.
  %owned.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %owned = atomicrmw xchg ptr %owned.at, i64 1 acquire
  %taken = icmp ne i64 %owned, 0
  br i1 %taken, label %alone, label %describe
alone:
  %result = call i32 %task(ptr %closure, ptr %context, i64 0, i64 %count)
  ret i32 %result

describe:
  %most = mul i64 %threads, $units_per_share
  %units = call i64 @llvm.umin.i64(i64 %count, i64 %most)
  %task.at = getelementptr %Pool, ptr %pool, i64 0, i32 7, i32 0
  %closure.at = getelementptr %Pool, ptr %pool, i64 0, i32 7, i32 1
  %context.at = getelementptr %Pool, ptr %pool, i64 0, i32 7, i32 2
  %count.at = getelementptr %Pool, ptr %pool, i64 0, i32 7, i32 3
  %units.at = getelementptr %Pool, ptr %pool, i64 0, i32 7, i32 4
  %unfinished.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %failed.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  store ptr %task, ptr %task.at
  store ptr %closure, ptr %closure.at
  store ptr %context, ptr %context.at
  store i64 %count, ptr %count.at
  store i64 %units, ptr %units.at
  store atomic i64 %units, ptr %unfinished.at monotonic, align 8
  store atomic i32 0, ptr %failed.at monotonic, align 8
  br label %deal
deal:
  %thread = phi i64 [ 0, %describe ], [ %following, %deal ]
  %following = add i64 %thread, 1
  %first = call i64 @boundary(i64 %thread, i64 %threads, i64 %units)
  %end = call i64 @boundary(i64 %following, i64 %threads, i64 %units)
  %end.high = shl i64 %end, 32
  %share = or i64 %end.high, %first
  %share.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %thread
  store atomic i64 %share, ptr %share.at release, align 8
  %dealt = icmp eq i64 %following, %threads
  br i1 %dealt, label %run, label %deal
run:
  call void @announce(ptr %pool)
  call void @work(ptr %pool, i64 0)
  br label %wait

wait:
  %spins = phi i64 [ 0, %run ], [ %more.spins, %spin ]
  %unfinished = load atomic i64, ptr %unfinished.at acquire, align 8
  %finished = icmp eq i64 %unfinished, 0
  br i1 %finished, label %release, label %spin
spin:
  %more.spins = add i64 %spins, 1
  call i1 @relax(i64 %more.spins)
  br label %wait
release:
  %failed = load atomic i32, ptr %failed.at monotonic, align 8
  store atomic i64 0, ptr %owned.at release, align 8
  ret i32 %failed
}

define void @worker_loop(ptr %pool, i64 %thread) {
entry:
  %epoch.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %stop.at = getelementptr %Pool, ptr %pool, i64 0, i32 6
  br label %look
look:
  %epoch = load atomic i64, ptr %epoch.at seq_cst, align 8
  %stop = load atomic i64, ptr %stop.at seq_cst, align 8
  %stopped = icmp ne i64 %stop, 0
  br i1 %stopped, label %leave, label %help
help:
  call void @work(ptr %pool, i64 %thread)
  call void @await_news(ptr %pool, i64 %epoch)
  br label %look
leave:
  ret void
}

; Where part number %part begins, when %total things are cut into %parts parts.
define internal i64 @boundary(i64 %part, i64 %parts, i64 %total) alwaysinline {
  %scaled = mul i64 %part, %total
  %boundary = udiv i64 %scaled, %parts
  ret i64 %boundary
}

; Empty this thread's share, then each of the others'.
define internal void @work(ptr %pool, i64 %thread) {
entry:
  %threads = load i64, ptr %pool
  br label %visit
visit:
  %distance = phi i64 [ 0, %entry ], [ %further, %visit ]
  %ahead = add i64 %thread, %distance
  %owner = urem i64 %ahead, %threads
  %share.at = getelementptr %Pool, ptr %pool, i64 0, i32 10, i64 %owner
  %own = icmp eq i64 %distance, 0
  call void @drain(ptr %pool, ptr %share.at, i1 %own)
  %further = add i64 %distance, 1
  %visited = icmp eq i64 %further, %threads
  br i1 %visited, label %leave, label %visit
leave:
  ret void
}

; Claim half of what is left, again and again: few claims, and the last ones are small.
define internal void @drain(ptr %pool, ptr %share.at, i1 %own) {
entry:
  br label %look
look:
  %done = phi i64 [ 0, %entry ], [ %done, %claim ], [ %more.done, %run ]
  %share = load atomic i64, ptr %share.at monotonic, align 8
  %next = and i64 %share, u0xFFFFFFFF
  %end = lshr i64 %share, 32
  %left = sub i64 %end, %next
  %empty = icmp eq i64 %left, 0
  br i1 %empty, label %finish, label %claim
claim:
  %kept = lshr i64 %left, 1
  %taken = sub i64 %left, %kept
  %taken.high = shl i64 %taken, 32
  %without.front = add i64 %share, %taken
  %without.back = sub i64 %share, %taken.high
  %rest = select i1 %own, i64 %without.front, i64 %without.back
  %attempt = cmpxchg ptr %share.at, i64 %share, i64 %rest acquire monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %run, label %look
run:
  %back = add i64 %next, %kept
  %first = select i1 %own, i64 %next, i64 %back
  call void @run_units(ptr %pool, i64 %first, i64 %taken)
  %more.done = add i64 %done, %taken
  br label %look
finish:
  %idle = icmp eq i64 %done, 0
  br i1 %idle, label %leave, label %report
report:
  %unfinished.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  atomicrmw sub ptr %unfinished.at, i64 %done release
  br label %leave
leave:
  ret void
}

define internal void @run_units(ptr %pool, i64 %first, i64 %length) alwaysinline {
entry:
  %job.at = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %job = load %Job, ptr %job.at
  %task = extractvalue %Job %job, 0
  %closure = extractvalue %Job %job, 1
  %context = extractvalue %Job %job, 2
  %count = extractvalue %Job %job, 3
  %units = extractvalue %Job %job, 4
  %after = add i64 %first, %length
  %begin = call i64 @boundary(i64 %first, i64 %units, i64 %count)
  %end = call i64 @boundary(i64 %after, i64 %units, i64 %count)
  %result = call i32 %task(ptr %closure, ptr %context, i64 %begin, i64 %end)
  %succeeded = icmp eq i32 %result, 0
  br i1 %succeeded, label %leave, label %fail
fail:
  %failed.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  store atomic i32 %result, ptr %failed.at monotonic, align 8
  br label %leave
leave:
  ret void
}

; Start a new epoch. This changes the epoch and then reads the flag, while a worker sets the flag
; and then reads the epoch, so at least one of the two notices the other and no wake-up is lost.
define internal void @announce(ptr %pool) {
entry:
  %epoch.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %asleep.at = getelementptr %Pool, ptr %pool, i64 0, i32 5
  atomicrmw add ptr %epoch.at, i64 1 seq_cst
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %all.awake = icmp eq i64 %asleep, 0
  br i1 %all.awake, label %leave, label %wake
wake:
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 9
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %asleep.at seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  br label %leave
leave:
  ret void
}

; Return once the epoch is no longer %seen. Waking a thread takes longer than many a kernel, and
; the next kernel is usually microseconds away, so spin for a while before sleeping.
define internal void @await_news(ptr %pool, i64 %seen) {
entry:
  %epoch.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %asleep.at = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 8
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 9
  %start = call i64 @nanoseconds()
  br label %look
look:
  %spins = phi i64 [ 0, %entry ], [ %more.spins, %spin ], [ %more.spins, %check.clock ]
  %epoch = load atomic i64, ptr %epoch.at monotonic, align 8
  %no.news = icmp eq i64 %epoch, %seen
  br i1 %no.news, label %spin, label %leave
spin:
  %more.spins = add i64 %spins, 1
  %yielded = call i1 @relax(i64 %more.spins)
  br i1 %yielded, label %check.clock, label %look
check.clock:
  %now = call i64 @nanoseconds()
  %waited = sub i64 %now, %start
  %patient = icmp slt i64 %waited, $spin_nanoseconds
  br i1 %patient, label %look, label %lock

lock:
  call i32 @pthread_mutex_lock(ptr %mutex)
  br label %last.look
last.look:
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %last.epoch = load atomic i64, ptr %epoch.at seq_cst, align 8
  %still.none = icmp eq i64 %last.epoch, %seen
  br i1 %still.none, label %sleep, label %unlock
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %last.look
unlock:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %leave
leave:
  ret void
}

; One turn of a spin loop. Now and then it offers the core to another thread, which may be the
; very one that we wait for, and returns true.
define internal i1 @relax(i64 %spins) alwaysinline {
entry:
  call void $spin_hint
  %phase = urem i64 %spins, $spins_per_yield
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %yield, label %leave
yield:
  call i32 @sched_yield()
  br label %leave
leave:
  ret i1 %due
}

define internal i64 @nanoseconds() {
  %time.at = alloca { i64, i64 }
  call i32 @clock_gettime(i32 $monotonic_clock, ptr %time.at)
  %time = load { i64, i64 }, ptr %time.at
  %seconds = extractvalue { i64, i64 } %time, 0
  %fraction = extractvalue { i64, i64 } %time, 1
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}
