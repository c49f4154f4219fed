# Databricks notebook source
# Only a notebook can set task values.
# ruff: noqa: F821
from acrelake.pipelines.jobs import stale_experiments

for key, value in stale_experiments(dbutils.widgets.get("catalog"), dbutils.widgets.get("registry")).items():
    dbutils.jobs.taskValues.set(key, value)
