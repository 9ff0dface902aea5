"""`POST /order` and `POST /orders`."""

from collections.abc import Callable

from pm_engine.adapters.sim.chain.contracts import exchange_of
from pm_engine.adapters.sim.chain.evm import checksummed
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.clob.exchange import Exchange
from pm_engine.adapters.sim.clob.gate import Gate
from pm_engine.adapters.sim.clob.keys import ApiKey, Keys
from pm_engine.adapters.sim.clob.records import Arrival, Order
from pm_engine.adapters.sim.clob.signed import EOA, OrderSubmission, SignedOrder
from pm_engine.adapters.sim.clob.terms import read_order
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.region import check_region
from pm_engine.adapters.sim.rest import Postponed, RefusalError, Reply, Request, Routes
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json, to_text

MOST_ORDERS_A_BATCH = 15
KILLED = {
    "FAK": "no orders found to match with FAK order. FAK orders are partially filled or killed if no match is found.",
    "FOK": "order couldn't be fully filled. FOK orders are fully filled or killed.",
}
KILLED_UNDER_500 = {"FAK": "there are no matching orders", "FOK": "FOK orders are filled or killed"}
BLANK_REPLY = {"success": True, "errorMsg": "", "orderID": "", "status": "", "makingAmount": "", "takingAmount": ""}


class Placing:
    def __init__(
        self, exchange: Exchange, keys: Keys, gate: Gate, chain: Chain, timeline: Timeline, faults: Faults
    ) -> None:
        self._exchange = exchange
        self._keys = keys
        self._gate = gate
        self._chain = chain
        self._timeline = timeline
        self._faults = faults
        self.routes: Routes = {"POST /order": self._one, "POST /orders": self._batch}

    def _one(self, request: Request) -> Reply | Postponed:
        def render(outcomes: list[Json | RefusalError]) -> Reply:
            return outcomes[0].reply if isinstance(outcomes[0], RefusalError) else Reply.json(outcomes[0])

        return self._submit(request, [request.decode(OrderSubmission, "Invalid order payload")], render)

    def _batch(self, request: Request) -> Reply | Postponed:
        def render(outcomes: list[Json | RefusalError]) -> Reply:
            # As on the venue, a refused order still says `success`.
            return Reply.json(
                [BLANK_REPLY | {"errorMsg": str(each)} if isinstance(each, RefusalError) else each for each in outcomes]
            )

        return self._submit(request, request.decode(list[OrderSubmission], "Invalid order payload"), render)

    def _submit(
        self, request: Request, submissions: list[OrderSubmission], render: Callable[[list[Json | RefusalError]], Reply]
    ) -> Reply | Postponed:
        """The reply waits for any taker that a market holds, and then tells what came of it."""
        arrivals = [self._note_arrival(submission) for submission in submissions]
        try:
            key = self._admit(request, submissions)
        except RefusalError as refusal:
            for arrival in arrivals:
                arrival.refusal = str(refusal)
            raise
        outcomes: list[Json | RefusalError] = []
        held: dict[int, Order] = {}  # by position in the request
        for submission, arrival in zip(submissions, arrivals, strict=True):
            try:
                order = self._place(key, submission, arrival.order_id)
            except RefusalError as refusal:
                arrival.refusal = str(refusal)
                outcomes.append(refusal)
                continue
            if order.status == "DELAYED" and order.asset.listing.taker_hold:
                held[len(outcomes)] = order
            outcomes.append(self._outcome(order, arrival))

        def reply() -> Reply:
            for index, order in held.items():
                outcomes[index] = self._outcome(order, arrivals[index])
            return render(outcomes).with_headers(self._gate.headers(key.signer, "order"))

        if not held:
            return reply()
        postponed = Postponed(self._timeline.now + max(order.asset.listing.taker_hold for order in held.values()))
        self._timeline.at(postponed.due, lambda: postponed.replies.append(reply()))
        return postponed

    def _outcome(self, order: Order, arrival: Arrival) -> Json | RefusalError:
        try:
            return _reply_to(order, self._faults.no_match_status)
        except RefusalError as refusal:
            arrival.refusal = str(refusal)
            return refusal

    def _note_arrival(self, submission: OrderSubmission) -> Arrival:
        signed = submission.order
        asset = self._exchange.assets.get(signed.token_id)
        order_id = signed.id(asset.exchange if asset else exchange_of(int(signed.token_id), neg_risk=False))
        amounts = int(signed.maker_amount), int(signed.taker_amount)
        arrival = Arrival(order_id, signed.token_id, signed.side, *amounts, submission.order_type, self._timeline.now)
        account = self._exchange.accounts[signed.maker]
        account.arrivals.append(arrival)
        account.tell(arrival)
        return arrival

    def _admit(self, request: Request, submissions: list[OrderSubmission]) -> ApiKey:
        check_region(self._faults, [submission.order.side for submission in submissions])
        key = self._keys.authenticate(request)
        count = len(submissions)
        if not count:
            raise RefusalError("Invalid order payload")
        if count > MOST_ORDERS_A_BATCH:
            raise RefusalError(f"Too many orders in payload: {count}, max allowed: {MOST_ORDERS_A_BATCH}")
        self._gate.admit(key.signer, "order", count)
        return key

    def _place(self, key: ApiKey, submission: OrderSubmission, order_id: str) -> Order:
        if not submission.post_only:
            self._gate.admit_taker()
        if submission.owner != key.id:
            raise RefusalError("the order owner has to be the owner of the API KEY")
        if not (asset := self._exchange.assets.get(submission.order.token_id)):
            raise RefusalError("No orderbook exists for the requested token id", 404)
        submission.order.verify(asset.exchange, key.signer)
        self._check_account(submission.order)
        if order_id in self._exchange.orders:
            raise RefusalError(f"order {order_id} is invalid. Duplicated.")
        order = read_order(order_id, submission, asset, self._timeline.clock)
        self._exchange.place(order, asset.listing.taker_hold or asset.listing.seconds_delay)
        return order

    def _check_account(self, order: SignedOrder) -> None:
        account = self._exchange.accounts[order.maker]
        if order.signature_type == EOA and order.maker not in self._chain.allowlist:
            raise RefusalError("maker address not allowed, please use the deposit wallet flow")
        if account.banned:
            raise RefusalError(f"'{checksummed(order.maker)}' address banned")
        if account.close_only and order.side == "BUY":
            raise RefusalError(f"'{checksummed(order.maker)}' address in closed only mode")


def _reply_to(order: Order, no_match_status: int) -> Json:
    if order.refusal:
        raise order.refusal
    reply = BLANK_REPLY | {"orderID": order.id}
    if order.filled:
        trade = order.trades[0]
        cash = to_text(sum(fill.cash for fill in trade.taker_fills))
        shares = to_text(order.filled)
        making, taking = (cash, shares) if order.side == "BUY" else (shares, cash)
        return reply | {"status": "matched", "makingAmount": making, "takingAmount": taking, "tradeIDs": [trade.id]}
    if order.status == "CANCELED" and order.immediate:
        if no_match_status == 500:
            raise RefusalError(KILLED_UNDER_500[order.order_type], 500)
        raise RefusalError(KILLED[order.order_type], orderID=order.id)
    return reply | {"status": {"LIVE": "live", "DELAYED": "delayed", "CANCELED": "unmatched"}[order.status]}
