"""Handlers for contracts."""

from pev.evidence import Contract
from pev.server._bodies import StatusChange
from pev.server._replies import ContractChanged, Listing, OneContract
from pev.server._route import Ask


async def list_contracts(ask: Ask[None]) -> Listing[Contract]:
    """List contracts."""
    return Listing.of(await ask.harness.contracts(**ask.filters))


async def read_contract(ask: Ask[None]) -> OneContract:
    """Read a contract."""
    return OneContract(contract=await ask.harness.contract(ask.id))


async def create_contract(ask: Ask[Contract]) -> ContractChanged:
    """Store a contract that belongs to no run. Nothing in it is ever executed."""
    contract = await ask.harness.create_contract(ask.body, by=ask.by)
    return ContractChanged(contract=contract, message="Contract created.")


async def set_contract_status(ask: Ask[StatusChange]) -> ContractChanged:
    """Relabel a contract. One that belongs to a run follows that run, and answers 409."""
    contract = await ask.harness.set_contract_status(ask.id, ask.body.status, by=ask.by)
    return ContractChanged(contract=contract, message=f"The contract is {contract.status}.")
