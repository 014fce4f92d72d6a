; Two loops that each do one thing, as fast as this processor can. Both are tasks for parallel_for.
; A line that mentions the register's number is repeated for each register that is in use.

%Job = type { ptr, i64, i64 }  ; a buffer, the steps in each unit, the rounds

declare $vector @llvm.fmuladd.v${lanes}f32($vector, $vector, $vector)

; Each step is a multiply-add in each register. They are independent, so none waits for another.
define i32 @multiply(ptr %closure, ptr %context, i64 %begin, i64 %end) $attributes {
entry:
  %job = load %Job, ptr %closure
  %buffer = extractvalue %Job %job, 0
  %steps.each = extractvalue %Job %job, 1
  %units = sub i64 %end, %begin
  %steps = mul i64 %units, %steps.each
  %kept = alloca $vector
  %factor = load $vector, ptr %buffer
  %start.$register = load volatile $vector, ptr %buffer
  br label %loop
loop:
  %step = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum.$register = phi $vector [ %start.$register, %entry ], [ %more.$register, %loop ]
  %more.$register = call $vector @llvm.fmuladd.v${lanes}f32($vector %factor, $vector %factor, $vector %sum.$register)
  %next = add i64 %step, 1
  %done = icmp eq i64 %next, %steps
  br i1 %done, label %leave, label %loop
leave:
  store volatile $vector %more.$register, ptr %kept
  ret i32 0
}

; Each step loads every register from both halves of this unit's part of the buffer.
define i32 @read(ptr %closure, ptr %context, i64 %begin, i64 %end) $attributes {
entry:
  %job = load %Job, ptr %closure
  %buffer = extractvalue %Job %job, 0
  %steps.each = extractvalue %Job %job, 1
  %rounds = extractvalue %Job %job, 2
  %units = sub i64 %end, %begin
  %steps = mul i64 %units, %steps.each
  %skipped = mul i64 %begin, %steps.each
  %low = getelementptr [2 x [$registers x $vector]], ptr %buffer, i64 %skipped
  %high = getelementptr [$registers x $vector], ptr %low, i64 %steps
  br label %again
again:
  %round = phi i64 [ 0, %entry ], [ %next.round, %finish ]
  br label %loop
loop:
  %step = phi i64 [ 0, %again ], [ %next, %loop ]
  %low.$register = getelementptr [$registers x $vector], ptr %low, i64 %step, i64 $register
  %high.$register = getelementptr [$registers x $vector], ptr %high, i64 %step, i64 $register
  load volatile $vector, ptr %low.$register
  load volatile $vector, ptr %high.$register
  %next = add i64 %step, 1
  %done = icmp eq i64 %next, %steps
  br i1 %done, label %finish, label %loop
finish:
  %next.round = add i64 %round, 1
  %last = icmp eq i64 %next.round, %rounds
  br i1 %last, label %leave, label %again
leave:
  ret i32 0
}
