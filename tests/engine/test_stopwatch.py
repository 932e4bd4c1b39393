"""The gate on workloads of known cost, wherever that cost is paid."""

from conftest import change, gate, on_head

WORKLOADS = """
import concurrent.futures, multiprocessing, threading
def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass
def on_a_new_thread(seconds):
    thread = threading.Thread(target=spin, args=[seconds]); thread.start(); thread.join()
class Work:
    params = [["caller", "new thread", "helper", "asleep", "child", "prefetched"]]
    pool = None
    def setup(self, where):
        if where == "child":
            fork = multiprocessing.get_context("fork")
            self.pool = self.pool or concurrent.futures.ProcessPoolExecutor(1, fork)
        self.pool = self.pool or concurrent.futures.ThreadPoolExecutor(1)
    def prefetched(self, seconds):
        ready = getattr(self, "next", None) or self.pool.submit(time.sleep, seconds)
        ready.result()
        self.next = self.pool.submit(time.sleep, seconds)
    def time_it(self, where):
        if not head(): return time.sleep(0.01) if where in ("asleep", "prefetched") else spin(0.01)
        elsewhere = lambda seconds: self.pool.submit(spin, seconds).result()
        ways = {"caller": spin, "new thread": on_a_new_thread, "asleep": time.sleep}
        ({"prefetched": self.prefetched} | ways).get(where, elsewhere)(0.02)
"""


def test_twice_the_work_reads_as_twice_on_any_thread_asleep_or_in_a_child(project, checkout):
    """Base does it all on the calling thread."""
    on_head(project, WORKLOADS)
    change(checkout)
    _, cases = gate(
        project, checkout, "HEAD^", "-b", "^extra", "--quick", "--factor", "9", expect=0
    )
    assert len(cases) == 6
    assert not {name: row["ratio"] for name, row in cases.items() if not 1.4 < row["ratio"] < 2.9}
