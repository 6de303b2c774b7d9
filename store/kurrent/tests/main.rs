mod appends;
mod connecting;
mod python;
mod sealed;
mod support;

mod in_a_folder {
    fn run(case: hookledger_contract::Case) {
        let place = crate::support::Place::in_a_folder();
        case(&|| place.open());
    }

    hookledger_contract::shared_contract!(run);
}

mod in_s3 {
    fn run(case: hookledger_contract::Case) {
        let place = crate::support::Place::in_s3();
        case(&|| place.open());
    }

    hookledger_contract::shared_contract!(
        #[ignore = "needs SeaweedFS"]
        run
    );
}
