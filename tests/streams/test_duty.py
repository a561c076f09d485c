from streams.publishing import duty


def test_headroom_follows_the_machines_idle_time(monkeypatch):
    clock = {"now": 0.0, "idle": 0.0}
    monkeypatch.setattr(duty, "time", type("Time", (), {"monotonic": lambda: clock["now"]}))
    monkeypatch.setattr(duty, "_idle_seconds", lambda: clock["idle"])
    headroom = duty.Headroom()

    def after(seconds, idle_cores):
        clock.update(now=clock["now"] + seconds, idle=clock["idle"] + seconds * idle_cores)
        return headroom.is_ample()

    assert after(0.1, 0)  # too short a time to judge by
    assert not after(1, 0.3)
    assert after(1, 1.5)
    assert not after(60, 0)
