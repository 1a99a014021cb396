"""The page, and the routes that only it needs."""

from fastapi import APIRouter

from ..service.branches import Branches


def routes(branches: Branches) -> APIRouter:
    return APIRouter()
