"""A simulated what-to-watch-next log, in which the true appeal of every candidate is known."""

import numpy as np
import pandas as pd
from scipy.special import expit

SLOTS, TOPICS = 8, 6
TASKS = ["click", "watch_seconds", "like"]


def simulate(queries, seed=0, users=300, videos=400):
    """`SLOTS` candidates a query. `appeal`, the click logit at equal positions, is no input.

    The old ranker that chose the positions half knows the appeal and favors promoted videos, which
    nobody likes better. Lower slots are clicked less, above all on a phone. Only a clicked row has
    a watch time, and only some of those have a `like`.
    """
    rng = np.random.default_rng(seed)
    topic, quality = rng.integers(TOPICS, size=videos), rng.normal(size=videos)
    promoted, minutes = rng.random(videos) < 0.3, rng.lognormal(1.5, 0.6, videos).round(1)
    favorite = rng.integers(TOPICS, size=users)
    history = [rng.choice(np.flatnonzero(topic == liked), 5).tolist() for liked in favorite]

    user, current = (rng.integers(n, size=queries).repeat(SLOTS) for n in (users, videos))
    phone, video = (rng.random(queries) < 0.6).repeat(SLOTS), rng.integers(videos, size=len(user))
    follows, liked = topic[video] == topic[current], topic[video] == favorite[user]
    appeal = -1.2 + 0.5 * quality[video] + 1.0 * follows + 0.8 * liked
    old_score = 0.5 * appeal + 2.0 * promoted[video] + rng.normal(0, 0.7, len(user))
    position = (-old_score).reshape(queries, SLOTS).argsort(axis=1).argsort(axis=1).ravel() + 1
    click = rng.random(len(user)) < expit(
        appeal + 1.2 - np.where(phone, 1.4, 0.8) * np.log(position)
    )
    seconds = 60 * minutes[video] * expit(quality[video] + rng.normal(0, 0.5, len(user)))
    like = rng.random(len(user)) < expit(-1.5 + quality[video] + liked)
    return pd.DataFrame(
        {
            "query": np.arange(queries).repeat(SLOTS),
            "user_id": user,
            "favorite_topic": [f"topic {k}" for k in favorite[user]],
            "history": [history[k] for k in user],
            "device": np.where(phone, "phone", "desktop"),
            "current_id": current,
            "current_topic": [f"topic {k}" for k in topic[current]],
            "video_id": video,
            "video_topic": [f"topic {k}" for k in topic[video]],
            "minutes": minutes[video],
            "promoted": promoted[video],
            "position": position,
            "click": click.astype(int),
            "watch_seconds": np.where(click, seconds.round(1), np.nan),
            "like": np.where(click & (rng.random(len(user)) < 0.5), like, np.nan),
            "appeal": appeal,
        }
    )
