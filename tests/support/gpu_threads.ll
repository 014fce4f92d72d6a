; The threads of one GPU block as coroutines. gpu_threads.py fills this in, and schedules them.

declare i32 @getcontext(ptr)
declare void @makecontext(ptr, ptr, i32, ...)
declare i32 @swapcontext(ptr, ptr)

@current = internal global i64 0
@entry = internal global ptr null
@scheduler = internal global [$context_bytes x i8] zeroinitializer, align 64

; One of the words through which the running thread talks to Python.
define internal ptr @word(i64 %number) {
  %thread = load volatile i64, ptr @current
  %at = getelementptr [$words x i64], ptr inttoptr (i64 $mailboxes to ptr), i64 %thread, i64 %number
  ret ptr %at
}

define internal ptr @context_of(i64 %thread) {
  %at = getelementptr [$area_bytes x i8], ptr inttoptr (i64 $areas to ptr), i64 %thread
  ret ptr %at
}

define internal void @pause(i64 %reason) noinline {
  %state = call ptr @word(i64 0)
  store volatile i64 %reason, ptr %state
  %thread = load volatile i64, ptr @current
  %context = call ptr @context_of(i64 %thread)
  call i32 @swapcontext(ptr %context, ptr @scheduler)
  ret void
}

define internal void @thread() {
start:
  br label %next_block
next_block:
  %run = load volatile ptr, ptr @entry
  call void %run()
  call void @pause(i64 $done)
  br label %next_block
}

; A thread's area holds its ucontext_t, and then its stack.
define void @create_threads(i64 %count, ptr %run) {
start:
  store ptr %run, ptr @entry
  br label %loop
loop:
  %thread = phi i64 [ 0, %start ], [ %next, %loop ]
  %context = call ptr @context_of(i64 %thread)
  call i32 @getcontext(ptr %context)
  %stack = getelementptr i8, ptr %context, i64 $context_bytes
  %stack.at = getelementptr i64, ptr %context, i64 2
  %size.at = getelementptr i64, ptr %context, i64 4
  store ptr %stack, ptr %stack.at
  store i64 $stack_bytes, ptr %size.at
  call void (ptr, ptr, i32, ...) @makecontext(ptr %context, ptr @thread, i32 0)
  %next = add i64 %thread, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %loop, label %end
end:
  ret void
}

; Run each of these threads that is ready, until it pauses.
define void @resume(i64 %first, i64 %last) {
start:
  br label %look
look:
  %thread = phi i64 [ %first, %start ], [ %next, %after ]
  store volatile i64 %thread, ptr @current
  %state.at = call ptr @word(i64 0)
  %state = load volatile i64, ptr %state.at
  %is.ready = icmp eq i64 %state, $ready
  br i1 %is.ready, label %run, label %after
run:
  %context = call ptr @context_of(i64 %thread)
  call i32 @swapcontext(ptr @scheduler, ptr %context)
  br label %after
after:
  %next = add i64 %thread, 1
  %more = icmp sle i64 %next, %last
  br i1 %more, label %look, label %end
end:
  ret void
}
