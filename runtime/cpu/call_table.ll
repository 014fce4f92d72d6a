; Call a table of kernels, one after another. call_table.py writes the table.
;
; The table is a list of 64-bit words: the most slots that any call needs, the calls, and a zero.
; A call is a kernel's address, its number of slots, and a %Slot for each of them. The table is
; never written to, so several threads may walk it at once.

%Slot = type { i64, i64 }  ; region, offset: the kernel receives state[region] + offset
%Call = type { ptr, i64, [0 x %Slot] }

; %state holds the context of the kernels, and after it the address of each region.
; Return 0, or the number of the call that failed, counting from 1.
define i32 @walk_table(ptr %table, ptr %state) {
entry:
  %most = load i64, ptr %table
  %args = alloca i64, i64 %most
  %first = getelementptr i64, ptr %table, i64 1
  br label %look
look:
  %call = phi ptr [ %first, %entry ], [ %following, %run ]
  %number = phi i32 [ 1, %entry ], [ %next.number, %run ]
  %kernel = load ptr, ptr %call
  %over = icmp eq ptr %kernel, null
  br i1 %over, label %succeed, label %prepare

prepare:
  %count.at = getelementptr %Call, ptr %call, i64 0, i32 1
  %count = load i64, ptr %count.at
  br label %check
check:
  %index = phi i64 [ 0, %prepare ], [ %next.index, %fill ]
  %filled = icmp eq i64 %index, %count
  br i1 %filled, label %run, label %fill
fill:
  %slot.at = getelementptr %Call, ptr %call, i64 0, i32 2, i64 %index
  %slot = load %Slot, ptr %slot.at
  %region = extractvalue %Slot %slot, 0
  %offset = extractvalue %Slot %slot, 1
  %base.at = getelementptr i64, ptr %state, i64 %region
  %base = load i64, ptr %base.at
  %value = add i64 %base, %offset
  %arg.at = getelementptr i64, ptr %args, i64 %index
  store i64 %value, ptr %arg.at
  %next.index = add i64 %index, 1
  br label %check

run:
  %status = call i32 %kernel(ptr %args, ptr %state)
  %following = getelementptr %Call, ptr %call, i64 0, i32 2, i64 %count
  %next.number = add i32 %number, 1
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %fail, label %look
fail:
  ret i32 %number
succeed:
  ret i32 0
}
