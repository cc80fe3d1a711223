"""The ten movie queries of SemBench (Lao et al., 2025), over its Reviews.csv.

rlmc run programs/sembench_movies.py:q3 Reviews.csv --model openai/MODEL
"""

from typing import Annotated, Literal

from pydantic import Field

import rlmc

POSITIVE = "Is this movie review clearly positive? {reviewText}"
AGREE = "Do these two reviews have the same sentiment? {left.reviewText} {right.reviewText}"
DISAGREE = "Do these two reviews have opposite sentiments? {left.reviewText} {right.reviewText}"
SCORE = "How much did the reviewer like the movie? {reviewText}"
Stars = Annotated[int, Field(ge=1, le=5)]


def taken(P):
    return P.rows().where("id == 'taken_3'")


def ant_man(P):
    return P.rows().where("id == 'ant_man_and_the_wasp_quantumania'")


def pairs(P, question):
    different = "left.reviewId != right.reviewId"
    judged = ant_man(P).join_llm(ant_man(P), question, on=different, symmetric=True)
    return judged.select(id="left.id", reviewId1="left.reviewId", reviewId2="right.reviewId")


@rlmc.program
def q1(P):
    return P.rows().filter_llm(POSITIVE).limit(5).select("reviewId")


@rlmc.program
def q2(P):
    return taken(P).filter_llm(POSITIVE).limit(5).select("reviewId")


@rlmc.program
def q3(P):
    return taken(P).filter_llm(POSITIVE).agg(positive_review_cnt="count()")


@rlmc.program
def q4(P):
    return taken(P).map_llm(POSITIVE, positive=bool).agg(positivity_ratio="mean(positive)")


@rlmc.program
def q5(P):
    return pairs(P, AGREE).limit(10)


@rlmc.program
def q6(P):
    return pairs(P, DISAGREE).limit(10)


@rlmc.program
def q7(P):
    return pairs(P, DISAGREE)


@rlmc.program
def q8(P):
    question = "What is this review's sentiment? {reviewText}"
    labelled = taken(P).map_llm(question, scoreSentiment=Literal["POSITIVE", "NEGATIVE"])
    return labelled.group_by("scoreSentiment").agg(count="count()")


@rlmc.program
def q9(P):
    return ant_man(P).map_llm(SCORE, reviewScore=Stars).select("reviewId", "reviewScore")


@rlmc.program
def q10(P):
    scored = P.rows().map_llm(SCORE, stars=Stars).derive(movieId="id")
    return (
        scored.group_by("movieId").agg(movieScore="mean(stars)").sort("movieScore", descending=True)
    )
