apiVersion: v2
name: stepscope
description: Tracks the runs of labelled pods, and serves Stepscope's viewer
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
