"""Torch's thread count in the worker threads of a scan."""

import threading

import torch

_lock = threading.Lock()


def limit_current_thread() -> None:
    """Run torch on one core in the calling thread, and leave every other thread as it is.

    A thread takes its count from the last `set_num_threads` when it first uses torch, and then
    keeps it. So another thread has to put that default back.
    """
    with _lock:
        default_count = torch.get_num_threads()
        torch.set_num_threads(1)
        restorer = threading.Thread(target=torch.set_num_threads, args=[default_count])
        restorer.start()
        restorer.join()
