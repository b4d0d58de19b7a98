// Coroutines hand over to each other 20,000 times by tail calls, go on in another thread, and throw.
#include "called.h"
#include <coroutine>
#include <cstdio>
#include <exception>
#include <thread>

struct Task {
    struct promise_type {
        std::coroutine_handle<> waiter = std::noop_coroutine();
        std::exception_ptr failure;
        long value = 0;

        struct ResumeWaiter : std::suspend_always {
            auto await_suspend(std::coroutine_handle<promise_type> self) noexcept { return self.promise().waiter; }
        };
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        ResumeWaiter final_suspend() noexcept { return {}; }
        void return_value(long result) { value = result; }
        void unhandled_exception() { failure = std::current_exception(); }
    };
    std::coroutine_handle<promise_type> handle;

    ~Task() { handle.destroy(); }
    bool await_ready() { return false; }
    auto await_suspend(std::coroutine_handle<> waiter) {
        handle.promise().waiter = waiter;
        return handle;
    }
    long await_resume() {
        if (handle.promise().failure) std::rethrow_exception(handle.promise().failure);
        return handle.promise().value;
    }
};

extern "C" CALLED long checked(long n) {
    if (n % 1000 == 999) throw n;
    return n;
}

static Task one(long n) { co_return checked(n); }

static Task sum() {
    long total = 0;
    for (long n = 0; n < 10000; n++) {
        if (n == 5000) co_await std::suspend_always();
        try {
            total += co_await one(n);
        } catch (long) {
            total--;
        }
    }
    co_return total;
}

extern "C" CALLED bool drive(Task *task) {
    task->handle.resume();
    return task->handle.done();
}

int main() {
    Task task = sum();
    std::printf("done: %d\n", drive(&task));
    std::thread([&] { std::printf("done: %d\n", drive(&task)); }).join();
    std::printf("%ld\n", task.await_resume());
}
