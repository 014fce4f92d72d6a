; Clocks for the profiler. meter.py owns the memory, and says how these functions are put to use.

; The kernels' own parallel_for and pool, the number of threads, and a tally for each of them.
%Meter = type { ptr, ptr, i64, [5 x i64], [0 x %Tally] }
%Tally = type { i64, i64, [6 x i64] }  ; the thread that owns it, its nanoseconds; one cache line
%Wrapped = type { ptr, ptr, ptr }  ; task, closure, meter

declare i32 @clock_gettime(i32, ptr)
declare i64 @pthread_self()

; A kernel that takes a meter and a place, and writes the time there and then each thread's tally.
define i32 @stamp(ptr %args, ptr %context) {
entry:
  %slots = load { ptr, ptr }, ptr %args
  %meter = extractvalue { ptr, ptr } %slots, 0
  %place = extractvalue { ptr, ptr } %slots, 1
  %now = call i64 @now()
  store i64 %now, ptr %place
  %threads.at = getelementptr %Meter, ptr %meter, i64 0, i32 2
  %threads = load i64, ptr %threads.at
  br label %copy
copy:
  %thread = phi i64 [ 0, %entry ], [ %following, %copy ]
  %following = add i64 %thread, 1
  %from = getelementptr %Meter, ptr %meter, i64 0, i32 4, i64 %thread, i32 1
  %to = getelementptr i64, ptr %place, i64 %following
  %tally = load i64, ptr %from
  store i64 %tally, ptr %to
  %copied = icmp eq i64 %following, %threads
  br i1 %copied, label %leave, label %copy
leave:
  ret i32 0
}

; Stands in for parallel_for. The caller's tally is the first. It loses the time of the whole loop
; and gains that of its own tasks, which leaves minus the time that it spent waiting.
define i32 @metered_for(ptr %meter, ptr %task, ptr %closure, ptr %context, i64 %count) {
  %wrapped = alloca %Wrapped
  %with.task = insertvalue %Wrapped undef, ptr %task, 0
  %with.closure = insertvalue %Wrapped %with.task, ptr %closure, 1
  %whole = insertvalue %Wrapped %with.closure, ptr %meter, 2
  store %Wrapped %whole, ptr %wrapped
  %real = load { ptr, ptr }, ptr %meter
  %parallel_for = extractvalue { ptr, ptr } %real, 0
  %pool = extractvalue { ptr, ptr } %real, 1
  %caller = call i64 @pthread_self()
  %owner.at = getelementptr %Meter, ptr %meter, i64 0, i32 4, i64 0, i32 0
  store atomic i64 %caller, ptr %owner.at monotonic, align 8
  %start = call i64 @now()
  %result = call i32 %parallel_for(ptr %pool, ptr @metered_task, ptr %wrapped, ptr %context, i64 %count)
  %end = call i64 @now()
  %loss = sub i64 %start, %end
  call void @credit(ptr %meter, i64 %loss)
  ret i32 %result
}

define internal i32 @metered_task(ptr %wrapped, ptr %context, i64 %begin, i64 %after) {
  %whole = load %Wrapped, ptr %wrapped
  %task = extractvalue %Wrapped %whole, 0
  %closure = extractvalue %Wrapped %whole, 1
  %meter = extractvalue %Wrapped %whole, 2
  %start = call i64 @now()
  %result = call i32 %task(ptr %closure, ptr %context, i64 %begin, i64 %after)
  %end = call i64 @now()
  %gain = sub i64 %end, %start
  call void @credit(ptr %meter, i64 %gain)
  ret i32 %result
}

; Add to this thread's tally. A thread that has none yet takes the first that is free.
define internal void @credit(ptr %meter, i64 %nanoseconds) {
entry:
  %self = call i64 @pthread_self()
  %threads.at = getelementptr %Meter, ptr %meter, i64 0, i32 2
  %threads = load i64, ptr %threads.at
  br label %look
look:
  %thread = phi i64 [ 0, %entry ], [ %following, %next ]
  %owner.at = getelementptr %Meter, ptr %meter, i64 0, i32 4, i64 %thread, i32 0
  %owner = load atomic i64, ptr %owner.at monotonic, align 8
  switch i64 %owner, label %compare [ i64 0, label %claim ]
compare:
  %own = icmp eq i64 %owner, %self
  br i1 %own, label %add, label %next
claim:
  %attempt = cmpxchg ptr %owner.at, i64 0, i64 %self monotonic monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %add, label %next
next:
  %following = add i64 %thread, 1
  %over = icmp eq i64 %following, %threads
  br i1 %over, label %leave, label %look
add:
  %tally.at = getelementptr i64, ptr %owner.at, i64 1
  %tally = load i64, ptr %tally.at
  %sum = add i64 %tally, %nanoseconds
  store i64 %sum, ptr %tally.at
  br label %leave
leave:
  ret void
}

define internal i64 @now() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $monotonic_clock, ptr %time)
  %nanoseconds.at = getelementptr i64, ptr %time, i64 1
  %nanoseconds = load i64, ptr %nanoseconds.at
  %seconds = load i64, ptr %time
  %scaled = mul i64 %seconds, 1000000000
  %now = add i64 %scaled, %nanoseconds
  ret i64 %now
}
